package hubrig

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

	"github.com/onsi/ginkgo/v2"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	// QuietSpan is how long a check listens for a push that must not come.
	QuietSpan    = 1200 * time.Millisecond
	maxPushBytes = 1 << 20
	maxQueued    = 256
	// HangUp, in place of a status, closes the connection.
	HangUp = 0
)

// Receiver is a push endpoint of the check's own. It passes challenges, and holds each attempt for the check to answer.
type Receiver struct {
	hub      *Hub
	URL      string
	Secret   string
	Attempts chan *Attempt
	server   *http.Server
	listener net.Listener

	mu        sync.Mutex
	challenge func(w http.ResponseWriter, challenge string)
	queries   []url.Values
}

// Attempt is one POST from the hub.
type Attempt struct {
	Ping
	Header  http.Header
	Path    string
	Query   url.Values
	body    []byte
	Arrived time.Time
	// Answered is from before the answer left.
	Answered time.Time
	Given    Reply
	reply    chan Reply
	// Ended is closed when the answer has left, or the hub has given up.
	Ended chan struct{}
}

// NewSecret makes a signing secret of so many random bytes.
func NewSecret(bytes int) string {
	key := make([]byte, bytes)
	_, _ = rand.Read(key)
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// NewReceiver returns one that the hub can reach. Where that reaches loopback and connections are not scarce, the
// receivers of a check share a port, with no relay in between.
func (h *Hub) NewReceiver() *Receiver {
	if !h.ReachesLoopback || h.Allowance.Connections > 0 {
		return h.newRelayedReceiver()
	}
	shared, err := h.sharedCallback()
	if err != nil {
		h.Inconclusive("listening for pushes: %v", err)
	}
	r := h.newReceiver()
	r.URL = shared.Handle(r)
	return r
}

func (h *Hub) newRelayedReceiver() *Receiver {
	r := h.newListeningReceiver()
	var err error
	if r.URL, err = h.Expose(r.listener.Addr().String()); err != nil {
		h.Inconclusive("listening for pushes: %v", err)
	}
	r.serve()
	return r
}

func listenDuringCheck() (*callback.Server, error) {
	server, err := callback.Listen(callback.Config{})
	if err == nil {
		ginkgo.DeferCleanup(server.Close)
	}
	return server, err
}

func (h *Hub) newReceiver() *Receiver {
	r := &Receiver{hub: h, Secret: NewSecret(32), Attempts: make(chan *Attempt, maxQueued)}
	r.challenge = func(w http.ResponseWriter, challenge string) { fmt.Fprint(w, challenge) }
	return r
}

// newListeningReceiver has a port of its own.
func (h *Hub) newListeningReceiver() *Receiver {
	r := h.newReceiver()
	r.server = &http.Server{Handler: r, ReadHeaderTimeout: time.Minute}
	r.listen("127.0.0.1:0")
	ginkgo.DeferCleanup(func() {
		_ = r.server.Close()
		_ = r.listener.Close()
	})
	return r
}

func (r *Receiver) listen(address string) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		r.hub.Inconclusive("listening for pushes: %v", err)
	}
	r.listener = listener
}

// serve goes on until the listener is closed.
func (r *Receiver) serve() {
	go func(listener net.Listener) { _ = r.server.Serve(listener) }(r.listener)
}

// Delivery is the member that makes a subscription push to the receiver.
func (r *Receiver) Delivery(members ...Object) Object {
	return Object{"delivery": Merged(Object{"mode": "webhook", "url": r.URL, "secret": r.Secret}, Merged(members...))}
}

// OnChallenge sets how the receiver answers a GET.
func (r *Receiver) OnChallenge(answer func(w http.ResponseWriter, challenge string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.challenge = answer
}

// Challenges returns the query of each GET so far.
func (r *Receiver) Challenges() []url.Values {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.queries)
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// On a connection that has served before, the hub's HTTP library may repeat a request by itself.
	w.Header().Set("Connection", "close")
	if request.Method == http.MethodGet {
		r.mu.Lock()
		r.queries = append(r.queries, request.URL.Query())
		answer := r.challenge
		r.mu.Unlock()
		w.Header().Set("Content-Type", "text/plain")
		answer(w, request.URL.Query().Get("hub.challenge"))
		return
	}
	a := &Attempt{Header: request.Header, Path: request.URL.Path, Query: request.URL.Query()}
	a.reply, a.Ended = make(chan Reply, 1), make(chan struct{})
	defer close(a.Ended)
	var err error
	if a.body, err = io.ReadAll(io.LimitReader(request.Body, maxPushBytes)); err != nil {
		panic(http.ErrAbortHandler) // the hub gave up or was killed, and half a body is no ping to judge
	}
	_ = json.Unmarshal(a.body, &a.Ping) // the schema reports a wrong shape
	a.Arrived = time.Now()
	r.hub.Record(&check.Exchange{Method: request.Method, URL: r.URL, RequestHeader: request.Header, RequestBody: a.body,
		Sent: a.Arrived, Answered: a.Arrived, Err: "a push from the hub; the check chooses the answer", Push: true})
	select {
	case r.Attempts <- a:
	default:
	}
	select {
	case answer := <-a.reply:
		answer.Send(w)
	case <-request.Context().Done():
	}
}

// ExpectPush asserts that an attempt comes, given that it is due within the time given.
func (r *Receiver) ExpectPush(due time.Duration, why string) *Attempt {
	return r.assertPush(r.hub.Requirement(), due, why)
}

// NeedPush is ExpectPush for a step of the set-up, which depends on the requirement given.
func (r *Receiver) NeedPush(requirement string, due time.Duration) *Attempt {
	return r.assertPush(requirement, due, "waiting for an attempt that is due")
}

func (r *Receiver) assertPush(requirement string, due time.Duration, why string) *Attempt {
	a := r.PushWithin(due + r.hub.Slack)
	if a == nil {
		r.hub.Breaks(requirement, why, "a push", fmt.Sprintf("none within %v", due+r.hub.Slack))
	}
	return a
}

// NeedRetry returns the attempt that follows a failed one. If none comes, the lease tells which requirement is broken.
func (r *Receiver) NeedRetry(sub *Subscription, failed *Attempt, due time.Duration) *Attempt {
	if a := r.PushWithin(due + r.hub.Slack); a != nil {
		return a
	}
	requirement, actual := "push-retry", fmt.Sprintf("none within %v", due+r.hub.Slack)
	if sub.Renew(failed.Wake).Status == http.StatusNoContent {
		if a := r.StrayWithin(0); a != nil {
			return a // the lease was that of a retry on its way
		}
		requirement = "push-sent"
		actual += ", and the attempt's lease runs on as after a success"
		if failed.Given.Status == http.StatusInternalServerError {
			requirement = "push-lease" // no hub takes a 500 for success
		}
	}
	r.hub.Breaks(requirement, "the receiver, after "+failed.Given.String(), "a retry", actual)
	return nil
}

// NeedFirst returns the first attempt of a wake that is due now.
func (r *Receiver) NeedFirst() *Attempt { return r.NeedPush("push-sent", 0) }

// PushWithin returns the next attempt, or nil if none comes in time.
func (r *Receiver) PushWithin(d time.Duration) *Attempt {
	select {
	case a := <-r.Attempts:
		return a
	case <-time.After(d):
	case <-r.hub.Context().Done():
		r.hub.Abandon()
	}
	return nil
}

// StrayWithin returns an attempt that should not come. A machine that stalls for the whole span would hide one,
// so the silence has to last until a later push, of a subscription made for the purpose, has come the same way.
func (r *Receiver) StrayWithin(d time.Duration) *Attempt {
	if a := r.PushWithin(d); a != nil {
		return a
	}
	hub, canary := r.hub, r.hub.NewReceiver()
	sub := hub.Subscribe(canary.Delivery(), hub.Only("canary"))
	hub.EmitType("canary")
	select {
	case a := <-r.Attempts:
		return a
	case a := <-canary.Attempts:
		a.Answer(http.StatusOK)
	case <-time.After(hub.Slack): // a hub that sends one push at a time is the business of push-isolated
	case <-hub.Context().Done():
		hub.Abandon()
	}
	hub.Delete(sub.Path)
	select {
	case a := <-r.Attempts:
		return a
	default:
		return nil
	}
}

// ExpectQuiet is ExpectQuietFor the usual span.
func (r *Receiver) ExpectQuiet(why string) { r.ExpectQuietFor(QuietSpan, why) }

// ExpectQuietFor asserts that no attempt comes.
func (r *Receiver) ExpectQuietFor(span time.Duration, why string) {
	if r.StrayWithin(span) != nil {
		r.hub.Fail("the receiver, "+why, "no push", "a push")
	}
}

// Answer replies with a status and pairs of header name and value.
func (a *Attempt) Answer(status int, header ...string) *Attempt {
	return a.Reply(Reply{Status: status, Header: header})
}

// Reply is Answer in any way.
func (a *Attempt) Reply(reply Reply) *Attempt {
	a.Answered = time.Now()
	a.Given = reply
	a.reply <- reply
	<-a.Ended
	return a
}

// Verify leaves the signature to the Standard Webhooks library, which also checks the timestamp.
func (a *Attempt) Verify(secret string) error {
	webhook, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	return webhook.Verify(a.body, a.Header)
}

func (r *Receiver) ExpectSigned(a *Attempt, secret, why string) {
	if err := a.Verify(secret); err != nil {
		r.hub.Fail("the signature of "+why, "one that Standard Webhooks verifies", err.Error())
	}
}

// IsOver reports whether the hub has hung up, or does so within the time given.
func (a *Attempt) IsOver(within time.Duration) bool {
	select {
	case <-a.Ended:
		return true
	case <-time.After(within):
		return false
	}
}
