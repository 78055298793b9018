package hub

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	// quietSpan is how long a check listens for a push that must not come.
	quietSpan    = 1200 * time.Millisecond
	maxPushBytes = 1 << 20
	maxAttempts  = 256
	// hangUp, in place of a status, closes the connection.
	hangUp = 0
)

// receiver is a push endpoint of the check's own. It passes challenges, and holds each attempt until the check answers it.
type receiver struct {
	h        *session
	url      string
	secret   string
	attempts chan *attempt

	mu        sync.Mutex
	challenge func(w http.ResponseWriter, challenge string)
	queries   []url.Values
}

// attempt is one POST from the hub.
type attempt struct {
	ping
	header  http.Header
	query   url.Values
	body    []byte
	arrived time.Time
	// answered is from before the answer left.
	answered time.Time
	status   int
	reply    chan reply
	// ended is closed when the answer has left, or the hub has given up.
	ended chan struct{}
}

type reply struct {
	status int
	header http.Header
}

func newSecret(bytes int) string {
	key := make([]byte, bytes)
	_, _ = rand.Read(key)
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

func (h *session) receiver() *receiver {
	r := &receiver{h: h, secret: newSecret(32), attempts: make(chan *attempt, maxAttempts),
		challenge: func(w http.ResponseWriter, challenge string) { fmt.Fprint(w, challenge) }}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		h.Inconclusive("listening for pushes: %v", err)
	}
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute}
	h.Cleanup(func() { _ = server.Close() })
	if r.url, err = h.Expose(listener.Addr().String()); err != nil {
		_ = listener.Close()
		h.Inconclusive("listening for pushes: %v", err)
	}
	go func() { _ = server.Serve(listener) }()
	return r
}

// delivery is the member that makes a subscription push to the receiver.
func (r *receiver) delivery(members ...object) object {
	return object{"delivery": merged(object{"mode": "webhook", "url": r.url, "secret": r.secret}, merged(members...))}
}

func (r *receiver) onChallenge(answer func(w http.ResponseWriter, challenge string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.challenge = answer
}

// challenges returns the query of each GET so far.
func (r *receiver) challenges() []url.Values {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.queries)
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method == http.MethodGet {
		r.mu.Lock()
		r.queries = append(r.queries, request.URL.Query())
		answer := r.challenge
		r.mu.Unlock()
		w.Header().Set("Content-Type", "text/plain")
		answer(w, request.URL.Query().Get("hub.challenge"))
		return
	}
	a := &attempt{header: request.Header, query: request.URL.Query(), reply: make(chan reply, 1), ended: make(chan struct{})}
	defer close(a.ended)
	var err error
	if a.body, err = io.ReadAll(io.LimitReader(request.Body, maxPushBytes)); err != nil {
		panic(http.ErrAbortHandler) // the hub gave up or was killed, and half a body is no ping to judge
	}
	_ = json.Unmarshal(a.body, &a.ping) // see as
	a.arrived = time.Now()
	r.h.Record(&check.Exchange{Method: request.Method, URL: r.url, RequestHeader: request.Header, RequestBody: a.body,
		Sent: a.arrived, Answered: a.arrived, Err: "a push from the hub; the check chooses the answer", Push: true})
	select {
	case r.attempts <- a:
	default:
	}
	select {
	case answer := <-a.reply:
		if answer.status == hangUp {
			panic(http.ErrAbortHandler)
		}
		for name, values := range answer.header {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.status)
	case <-request.Context().Done():
	}
}

// next asserts that an attempt comes, given that it is due within the time given.
func (r *receiver) next(due time.Duration, why string) *attempt {
	a := r.within(due + r.h.Slack)
	if a == nil {
		r.h.Fail(why, "a push", fmt.Sprintf("none within %v", due+r.h.Slack))
	}
	return a
}

// need is next for a step of the set-up, which depends on the requirement given.
func (r *receiver) need(requirement string, due time.Duration) *attempt {
	a := r.within(due + r.h.Slack)
	if a == nil {
		r.h.Blocked(requirement, "waiting for an attempt that is due\n"+check.Contrast("a push", fmt.Sprintf("none within %v", due+r.h.Slack)))
	}
	return a
}

// retry returns the attempt that follows a failed one. If none comes, the lease tells which requirement is broken.
func (r *receiver) retry(sub *subscription, failed *attempt, due time.Duration) *attempt {
	a := r.within(due + r.h.Slack)
	if a != nil {
		return a
	}
	requirement, actual := "push-retry", fmt.Sprintf("none within %v", due+r.h.Slack)
	if sub.renew(failed.Wake).Status == http.StatusNoContent {
		if a := r.strayWithin(0); a != nil {
			return a // the lease was that of a retry on its way
		}
		if requirement, actual = "push-sent", actual+", and the attempt's lease runs on as after a success"; failed.status == http.StatusInternalServerError {
			requirement = "push-lease" // no hub takes a 500 for success
		}
	}
	what := fmt.Sprintf("the receiver, after it answered %d", failed.status)
	if failed.status == hangUp {
		what = "the receiver, after it closed the connection"
	}
	r.h.Blocked(requirement, what+"\n"+check.Contrast("a retry", actual))
	return nil
}

// first returns the first attempt of a wake that is due now.
func (r *receiver) first() *attempt { return r.need("push-sent", 0) }

func (r *receiver) within(d time.Duration) *attempt {
	select {
	case a := <-r.attempts:
		return a
	case <-time.After(d):
	case <-r.h.Context().Done():
		r.h.Abandon()
	}
	return nil
}

// strayWithin returns an attempt that should not come. A machine that stalls for the whole span would hide one,
// so the silence has to last until a later push, of a subscription made for the purpose, has come the same way.
func (r *receiver) strayWithin(d time.Duration) *attempt {
	if a := r.within(d); a != nil {
		return a
	}
	h, canary := r.h, r.h.receiver()
	sub := h.subscribe(canary.delivery(), filter(object{"types": list(h.name("canary"))}))
	h.emit(h.ofType("canary"))
	select {
	case a := <-r.attempts:
		return a
	case a := <-canary.attempts:
		a.answer(http.StatusOK)
	case <-time.After(h.Slack): // a hub that sends one push at a time is the business of push-isolated
	case <-h.Context().Done():
		h.Abandon()
	}
	h.delete(sub.path)
	select {
	case a := <-r.attempts:
		return a
	default:
		return nil
	}
}

func (r *receiver) expectQuiet(why string) {
	if r.strayWithin(quietSpan) != nil {
		r.h.Fail("the receiver, "+why, "no push", "a push")
	}
}

// answer replies with a status and pairs of header name and value.
func (a *attempt) answer(status int, header ...string) *attempt {
	answer := reply{status: status, header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		answer.header.Set(pair[0], pair[1])
	}
	a.answered, a.status = time.Now(), status
	a.reply <- answer
	<-a.ended
	return a
}

// verify leaves the signature to the Standard Webhooks library, which also checks the timestamp.
func (a *attempt) verify(secret string) error {
	webhook, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	return webhook.Verify(a.body, a.header)
}

func (r *receiver) expectSigned(a *attempt, secret, why string) {
	if err := a.verify(secret); err != nil {
		r.h.Fail("the signature of "+why, "one that Standard Webhooks verifies", err.Error())
	}
}

// awaitParking asserts that the subscription parks for the reason given.
func (s *subscription) awaitParking(reason, why string) {
	s.h.eventually(func() bool { return s.view().State == "parked" })
	expectMembers(s.get(), object{"state": "parked", "parked": object{"reason": reason}}, why)
}

// isOver reports whether the hub has hung up, or does so within the time given.
func (a *attempt) isOver(within time.Duration) bool {
	select {
	case <-a.ended:
		return true
	case <-time.After(within):
		return false
	}
}
