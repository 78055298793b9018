package watcher

import (
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/signature"
)

const (
	maxPushBytes       = 64 << 10
	timestampTolerance = 5 * time.Minute
	// idleLookInterval is how often an idle receiver checks that it is not parked, of which no push would tell.
	idleLookInterval = time.Minute
)

// Receiver is the [http.Handler] for a hub's challenges and pushes.
type Receiver struct {
	watcher *Watcher
	key     []byte
	// complaints keeps strangers from filling the log.
	complaints rate.Sometimes

	queued chan struct{}
}

// Receiver returns a receiver for pushes that are signed with secret, which starts with "whsec_".
func (w *Watcher) Receiver(secret string) (*Receiver, error) {
	key := signature.Key(strings.TrimSpace(secret))
	if key == nil {
		return nil, errors.New("the secret must be whsec_ and the base64 of 24 to 64 bytes")
	}
	return &Receiver{
		watcher: w, key: key, queued: make(chan struct{}, 1),
		complaints: rate.Sometimes{First: 5, Interval: time.Minute},
	}, nil
}

// Serve serves /wake on listener with handler, which is r or wraps it, and runs the agent for each push.
// It returns when ctx ends, with nil, or when the hub refuses the subscription.
func (r *Receiver) Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("/wake", handler)
	server := &http.Server{Handler: mux, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxPushBytes, ErrorLog: r.watcher.Log}
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(server.Serve(listener)) }()

	err := r.dispatch(serving)
	if err == nil && ctx.Err() == nil {
		err = context.Cause(serving)
	}
	server.Close()
	_ = r.watcher.release(ctx, r.watcher.pushed.Swap(nil))
	return err
}

func (r *Receiver) dispatch(ctx context.Context) error {
	w := r.watcher
	for untilLook := time.Second; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.queued:
			if ping := w.pushed.Swap(nil); ping != nil {
				w.wake(ctx, *ping)
			}
			if w.stuckRuns > 0 {
				untilLook = time.Second
			}
		case <-time.After(untilLook):
			now := w.look(ctx)
			if refused(now.err) {
				return w.refusal(now.err)
			}
			w.sayHeld(now)
			untilLook = idleLookInterval
		}
	}
}

// ServeHTTP answers a challenge, or queues a run for a push and answers at once.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch req.Method {
	case http.MethodGet:
		r.answerChallenge(w, req)
	case http.MethodPost:
		r.acceptPush(w, req)
	default:
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "only GET and POST", http.StatusMethodNotAllowed)
	}
}

func (r *Receiver) answerChallenge(w http.ResponseWriter, req *http.Request) {
	query := req.URL.Query()
	if query.Get("hub.mode") != "subscribe" || query.Get("hub.challenge") == "" {
		http.Error(w, "not a challenge", http.StatusBadRequest)
		return
	}
	if topic, own := query.Get("hub.topic"), r.watcher.Hub.URL(); strings.TrimRight(topic, "/") != own {
		r.complaints.Do(func() { r.watcher.say("refused a challenge from the hub %q: the configured hub is %q", topic, own) })
		http.Error(w, "not this receiver's hub", http.StatusNotFound)
		return
	}
	// The challenge is a stranger's text, which a browser must not take for a page.
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = io.WriteString(w, query.Get("hub.challenge"))
}

func (r *Receiver) acceptPush(w http.ResponseWriter, req *http.Request) {
	refuse := func(status int, err error) {
		r.complaints.Do(func() { r.watcher.say("refused a push: %v", err) })
		http.Error(w, err.Error(), status)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxPushBytes))
	if err != nil {
		refuse(http.StatusRequestEntityTooLarge, fmt.Errorf("no whole body of at most %d KiB", maxPushBytes>>10))
		return
	}
	if err := verify(r.key, req.Header, body, time.Now()); err != nil {
		refuse(http.StatusUnauthorized, err)
		return
	}
	var ping client.Ping
	if json.Unmarshal(body, &ping) != nil || ping.Cursor == "" || ping.Pending < 1 {
		refuse(http.StatusBadRequest, errors.New("the body is no ping"))
		return
	}
	r.watcher.pushed.Store(&ping)
	select {
	case r.queued <- struct{}{}:
	default:
	}
	w.WriteHeader(http.StatusAccepted)
}

// verify checks a Standard Webhooks v1 signature.
func verify(key []byte, header http.Header, body []byte, now time.Time) error {
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if id == "" || err != nil {
		return errors.New("webhook-id or webhook-timestamp is missing")
	}
	if now.Sub(time.Unix(seconds, 0)).Abs() > timestampTolerance {
		return errors.New("webhook-timestamp is more than 5 minutes from this machine's clock")
	}
	want := signature.Of(key, header, body)
	for given := range strings.FieldsSeq(strings.Join(header.Values("Webhook-Signature"), " ")) {
		if hmac.Equal([]byte(given), []byte(want)) {
			return nil
		}
	}
	return errors.New("no signature matches the secret")
}
