package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
)

const (
	eventBytes = 300
	idDigits   = "0000000000"
)

// DoNothing reads a request and answers as a hub answers an emit. No hub on Go's HTTP server can be faster.
func DoNothing(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, `{"id":"0","seq":0}`)
}

// An emitter sends one request again and again, changing only the digits of the event's id.
type emitter struct {
	conn    *conn
	request []byte
	digits  []byte
}

func (h *hub) newEmitter(c *conn, eventType string) *emitter {
	head := fmt.Sprintf(`{"type":%q,"source":"bench","id":"%s-%s","data":{"text":"`, eventType, h.runID, idDigits)
	const tail = `"}}`
	request := h.request(http.MethodPost, "/events", head+strings.Repeat("x", eventBytes-len(head)-len(tail))+tail)
	at := bytes.LastIndex(request, []byte(idDigits))
	return &emitter{conn: c, request: request, digits: request[at : at+len(idDigits)]}
}

func (e *emitter) emit(ctx context.Context, into any) error {
	id := e.conn.hub.lastID.Add(1)
	for i := len(e.digits) - 1; i >= 0; i-- {
		e.digits[i] = byte('0' + id%10)
		id /= 10
	}
	a, err := e.conn.call(ctx, e.request, http.StatusCreated, into)
	if err != nil {
		return err
	}
	if !bytes.Contains(a.body, []byte(`"seq"`)) {
		return a.wrong("the event's seq")
	}
	e.conn.hub.added.Add(1)
	return nil
}

func (h *hub) emitOne(ctx context.Context, eventType string) (check.Cursor, error) {
	var receipt client.Event
	err := h.newEmitter(h.conn, eventType).emit(ctx, &receipt)
	return receipt.Seq, err
}

// emitMany emits on every connection of the pool until count events are in or the deadline has passed.
func (h *hub) emitMany(ctx context.Context, p pool, eventType string, count int, deadline time.Time) (int, error) {
	var claimed, done atomic.Int64
	group, failed := errgroup.WithContext(ctx)
	for _, c := range p {
		group.Go(func() error {
			e := h.newEmitter(c, eventType)
			for failed.Err() == nil && claimed.Add(1) <= int64(count) {
				if err := e.emit(ctx, nil); err != nil {
					return err
				}
				done.Add(1)
				if c.lastUsed.After(deadline) {
					break
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return int(done.Load()), err
}

func (r *run) measureEmits(ctx context.Context) {
	r.say("measuring emits")
	var samplers []*sampler
	for _, h := range r.hubs {
		samplers = append(samplers, r.emitSampler(ctx, h))
	}
	if r.Baseline != "" {
		if h, err := newHub(roleBaseline, suite.Hub{URL: r.Baseline}, r.id); err != nil {
			samplers = append(samplers, &sampler{role: roleBaseline, err: err})
		} else {
			samplers = append(samplers, r.emitSampler(ctx, h))
		}
	}
	r.sampleInTurns(ctx, Measurement{Name: "emit", Unit: perSecond}, 1, samplers)
}

func (r *run) emitSampler(ctx context.Context, h *hub) *sampler {
	rate := func(count int) (float64, error) {
		p := h.newPool(r.Connections)
		defer p.close()
		if err := p.ready(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		done, err := h.emitMany(ctx, p, h.eventType("emit"), count, start.Add(seconds(r.RoundS)))
		return float64(done) / time.Since(start).Seconds(), err
	}
	_, err := rate(r.Emits / 4) // lets a just-in-time compiler and the caches warm up
	return &sampler{role: h.role, err: err, sample: func() (float64, error) { return rate(r.Emits) }}
}
