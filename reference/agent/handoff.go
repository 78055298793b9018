package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// DefaultMaxDepth is how many times work is handed on in one chain unless told otherwise.
const DefaultMaxDepth = 8

const (
	maxHandedBytes = 1 << 20
	// maxHandedPerCause stops a program that emits in a loop.
	maxHandedPerCause = 1000
)

// Handoff lets the programs of [Programs] hand work on with `wake emit`. For the length of a run it takes their events
// on a loopback port, and emits them itself. So a program never holds the key, and cannot lie about its depth.
type Handoff struct {
	// Hub has the emitter key.
	Hub *client.Client
	// MaxDepth is the depth of a chain's last event. The default is DefaultMaxDepth.
	MaxDepth int
	// Log, if set, is told of each event that was not handed on, which a model may keep to itself.
	Log *log.Logger
}

type relayKey struct{}

// relayURL is where a program of this run sends its events, with the run's token as the user, or "" if it may not.
func relayURL(ctx context.Context) string {
	url, _ := ctx.Value(relayKey{}).(string)
	return url
}

// Around returns next with the right to emit. While the hub cannot take an event, the run counts as unavailable
// whatever next returns, because a model may pass over a command that failed.
func (h Handoff) Around(next Handler) Handler {
	return func(ctx context.Context, tasks []Task) error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return fmt.Errorf("%w: listen for the events that it hands on: %w", ErrUnavailable, err)
		}
		r := &relay{Handoff: h, tasks: tasks, token: rand.Text()}
		r.sent, r.owed, r.total = map[kind]int{}, map[string]owedEvent{}, map[string]int{}
		server := &http.Server{Handler: r, ReadTimeout: time.Minute}
		go func() { _ = server.Serve(listener) }()
		err = next(context.WithValue(ctx, relayKey{}, "http://"+r.token+"@"+listener.Addr().String()), tasks)
		_ = server.Close()

		r.mu.Lock()
		defer r.mu.Unlock()
		for _, owed := range r.owed {
			return fmt.Errorf("%w: the hub did not take an event that was handed on: %w", ErrUnavailable, owed.why)
		}
		return err
	}
}

// A kind is the events of one run that only their order tells apart.
type kind struct{ cause, source, eventType, subject string }

// A relay serves one run. It answers like a hub's POST /events.
type relay struct {
	Handoff
	tasks []Task
	token string

	mu    sync.Mutex
	sent  map[kind]int
	total map[string]int       // by cause
	owed  map[string]owedEvent // by event id
}

// An owedEvent is one that the hub does not have yet.
type owedEvent struct {
	data string
	why  error
}

func refuse(status int, code, format string, args ...any) error {
	return &client.Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	receipt, err := r.take(request)
	if err != nil {
		answer := refusal.In(err)
		if r.Log != nil {
			r.Log.Print(textsafe.Line("not handed on: " + cmp.Or(answer.Message, err.Error())))
		}
		w.WriteHeader(cmp.Or(answer.Status, http.StatusServiceUnavailable))
		_ = json.NewEncoder(w).Encode(map[string]string{
			"code": cmp.Or(answer.Code, "unavailable"), "error": cmp.Or(answer.Message, err.Error()),
		})
		return
	}
	if !receipt.Repeat {
		w.WriteHeader(http.StatusCreated)
	}
	_ = json.NewEncoder(w).Encode(receipt)
}

func (r *relay) take(request *http.Request) (none client.Receipt, err error) {
	if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+r.token)) != 1 {
		return none, refuse(http.StatusUnauthorized, "unauthorized", "this is not the token of the current run")
	}
	body, err := io.ReadAll(io.LimitReader(request.Body, maxHandedBytes+1))
	if len(body) > maxHandedBytes {
		return none, refuse(http.StatusRequestEntityTooLarge, "too_large",
			"an event that is handed on may have up to %d MiB", maxHandedBytes>>20)
	}
	var event client.Event
	if err := errors.Join(err, json.Unmarshal(body, &event)); err != nil {
		return none, refuse(http.StatusBadRequest, "invalid_request", "this is no event: %v", err)
	}
	cause, err := r.cause(chain.Of(event.Extensions).CauseID)
	if err != nil {
		return none, err
	}
	next := chain.Of(cause.Event.Extensions).Next(cause.Event.Source, cause.Event.ID)
	link, allowed := next.Within(cmp.Or(r.MaxDepth, DefaultMaxDepth))
	if !allowed {
		return none, chainStops(event, link)
	}
	event.Extensions = link.Extensions()
	return r.emit(request.Context(), cause, link, event)
}

// cause finds the event that the program answers. It is never guessed: a later run may get another batch,
// and the ids have to be the same then.
func (r *relay) cause(name string) (Task, error) {
	named := slices.DeleteFunc(slices.Clone(r.tasks), func(task Task) bool {
		return name != "" && name != task.IdempotencyKey && name != task.Event.ID
	})
	if len(named) != 1 {
		return Task{}, refuse(http.StatusBadRequest, "invalid_request",
			"say which of this run's events (it has %d) led to this one: give its idempotency_key with --cause",
			len(r.tasks))
	}
	return named[0], nil
}

func chainStops(event client.Event, link chain.Link) error {
	return refuse(http.StatusConflict, "max_depth",
		"the chain stops at --max-depth %d, so %.255s was not emitted; see `%s`",
		link.MaxDepth, event.Type, textsafe.ShellCommand("wake", "events", "--trace", link.CauseID))
}

// emit gives the event an id that a repeated run arrives at again.
func (r *relay) emit(ctx context.Context, cause Task, link chain.Link, event client.Event) (client.Receipt, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := kind{cause.IdempotencyKey, event.Source, event.Type, event.Subject}
	if r.total[k.cause] >= maxHandedPerCause {
		return client.Receipt{}, refuse(http.StatusForbidden, "forbidden",
			"one event may lead to at most %d others in a run", maxHandedPerCause)
	}
	numbered := event.ID == ""
	if numbered {
		event.ID = link.EventID(k.cause, k.eventType, k.subject, r.sent[k])[:32]
	}
	// Another event of its kind would take its id, and the next run could then not make up for it.
	if owed, isOwed := r.owed[event.ID]; isOwed && owed.data != string(event.Data) {
		return client.Receipt{}, refuse(http.StatusServiceUnavailable, "unavailable",
			"the hub has not yet taken an earlier event of this type and subject")
	}
	receipt, err := patiently(ctx, readAttempts, func() (client.Receipt, error) { return r.Hub.Emit(ctx, event) })
	if err != nil {
		if passing(err) || refusal.In(err).Status == http.StatusUnauthorized {
			r.owed[event.ID] = owedEvent{string(event.Data), err}
		}
		return receipt, err
	}
	delete(r.owed, event.ID)
	r.total[k.cause]++
	if numbered {
		r.sent[k]++
	}
	return receipt, nil
}

// withHandoff adds to a model's instructions how it hands work on. command is what it has to type for `wake`.
func withHandoff(ctx context.Context, instructions, command string) string {
	if relayURL(ctx) == "" {
		return instructions
	}
	return instructionsOrDefault(instructions) + "\n\nWhere these instructions have you emit an event, run: " + command +
		" emit TYPE --cause KEY [--subject SUBJECT] [--data JSON]\n" +
		"KEY is the idempotency_key of the event that led to it."
}
