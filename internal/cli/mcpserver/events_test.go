package mcpserver

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/reference/client"
)

func TestPollsAreWokenOnceForABurstAndWithinTheBudget(t *testing.T) {
	budget := &client.Budget{Wakes: 2, PerS: 3600}
	for name, s := range map[string]setup{
		"the hub's lease":    {Settings: client.Settings{Budget: budget, LeaseS: new(60.0)}},
		"the server's lease": {Settings: client.Settings{Budget: budget}},
		"version 0.1":        {Settings: client.Settings{Budget: budget}, firstVersion: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, s)
			r.Expect(r.session.InitializeResult().Capabilities.Extensions).To(HaveKey("io.modelcontextprotocol/events"))
			r.Expect(r.events("list", params{})).To(HaveField("Events", ConsistOf(
				message{Name: "wake.due", Delivery: []string{"poll", "webhook"}})))
			r.Expect(r.poll()).To(BeEmpty())

			last := r.emit(100, `{"text": "never in a wake"}`)
			thin := `{"subscription": "` + r.sub.ID + `", "pending": 100}`
			r.Expect(r.poll()).To(ConsistOf(HaveField("Data", MatchJSON(thin))))
			r.Expect(r.poll()).To(BeEmpty())
			r.Expect(r.call("wake_ack", `{"seq": %q}`, r.pending(`{}`)[19].Event.Seq)).To(ContainSubstring("80"))
			r.Expect(r.poll()).To(BeEmpty())
			r.handleUpTo(last)

			last = r.emit(1, `{}`)
			r.Expect(r.poll()).To(HaveLen(1))
			r.handleUpTo(last)
			r.emit(1, `{}`)
			r.Expect(r.poll()).To(BeEmpty())
			if !s.firstVersion {
				r.Expect(r.call("wake_status", `{}`)).To(ContainSubstring(`"held_by":"budget"`))
				r.Expect(r.outcomes()).To(HaveExactElements("done", "done"))
			}
			r.advance(time.Hour)
			r.Expect(r.poll()).To(HaveLen(1))
		})
	}
}

func TestAnAgentThatNeverAcksIsWokenAgainUntilItParks(t *testing.T) {
	r := newRig(t, setup{Settings: client.Settings{ParkAfter: new(2)}})
	r.emit(1, `{}`)
	first := r.poll()
	r.advance(defaultLease)
	r.Expect(r.poll()).To(ConsistOf(HaveField("EventID", Not(Equal(first[0].EventID)))))
	r.advance(defaultLease)
	r.Expect(r.poll()).To(BeEmpty())
	r.Expect(r.call("wake_status", `{}`)).To(ContainSubstring(`"parked_reason":"no_progress"`))
}

func secretOf(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

// A receiver is a client's callback. It notes every message whose signature is good.
type receiver struct {
	url    string
	status atomic.Int64

	mu       sync.Mutex
	messages []received
}

type received struct {
	Body message
	ID   string
}

func (r *rig) receiver(status int64) *receiver {
	to := &receiver{}
	to.status.Store(status)
	verifier, _ := standardwebhooks.NewWebhook(secretOf("a"))
	to.url = r.serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		var m message
		if verifier.Verify(body, request.Header) != nil || json.Unmarshal(body, &m) != nil ||
			request.Header.Get("X-MCP-Subscription-Id") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if m.Type == "verification" {
			_, _ = io.WriteString(w, `{"challenge": "`+m.Challenge+`"}`)
			return
		}
		w.WriteHeader(int(to.status.Load()))
		to.mu.Lock()
		defer to.mu.Unlock()
		to.messages = append(to.messages, received{m, request.Header.Get("Webhook-Id")})
	}))
	return to
}

func (to *receiver) got() []received {
	to.mu.Lock()
	defer to.mu.Unlock()
	return slices.Clone(to.messages)
}

func webhook(url, secret string) params {
	return params{Name: "wake.due", Delivery: map[string]string{"mode": "webhook", "url": url, "secret": secret}}
}

func (r *rig) subscribe(to *receiver, letter string) *result {
	r.t.Helper()
	got, err := r.events("subscribe", webhook(to.url, secretOf(letter)))
	r.Expect(err).To(Succeed())
	return got
}

func TestOneCallbackIsWokenOnceForABurstAndWithinTheBudget(t *testing.T) {
	r := newRig(t, setup{Settings: client.Settings{Budget: &client.Budget{Wakes: 2, PerS: 3600}}})
	other, to := r.receiver(200), r.receiver(200)
	r.subscribe(other, "a")
	granted := r.subscribe(to, "a")
	r.Expect(granted.RefreshBefore).To(BeTemporally("~", time.Now().Add(longestLifetime), time.Minute))
	r.Expect(r.subscribe(to, "b").ID).To(Equal(granted.ID), "the old secret goes on signing for a while")

	for wakes := 1; wakes <= 2; wakes++ {
		last := r.emit(100, `{}`)
		r.Eventually(to.got).Should(HaveLen(wakes))
		r.Consistently(to.got, 2*lookEvery).Should(HaveLen(wakes))
		r.handleUpTo(last)
	}
	r.emit(1, `{}`)
	r.Consistently(to.got, 2*lookEvery).Should(HaveLen(2))
	r.Expect(other.got()).To(BeEmpty())

	r.Expect(r.events("unsubscribe", webhook(to.url, ""))).Error().To(Succeed())
	r.advance(time.Hour)
	r.Eventually(other.got).Should(ConsistOf(HaveField("Body.Name", "wake.due")))
	r.Expect(to.got()).To(HaveLen(2))
}

func TestRetriesAreOneWakeAndTheirEndIsInTheHistory(t *testing.T) {
	r := newRig(t, setup{Settings: client.Settings{Budget: &client.Budget{Wakes: 1, PerS: 3600}, LeaseS: new(60.0)}})
	to := r.receiver(503)
	r.subscribe(to, "a")
	r.emit(1, `{}`)
	r.Eventually(r.outcomes).Should(HaveExactElements("unavailable"))
	r.Expect(to.got()).To(And(HaveLen(maxAttempts), HaveEach(to.got()[0])))
	r.Expect(r.operator.Subscription(t.Context(), r.sub.ID)).To(And(
		HaveField("Pending", 1), HaveField("UnansweredWakes", 1)))
}

func TestADeclinedWakeIsNotRetried(t *testing.T) {
	r := newRig(t, setup{})
	to := r.receiver(http.StatusGone)
	r.subscribe(to, "a")
	r.emit(1, `{}`)
	r.Eventually(to.got).ShouldNot(BeEmpty())
	r.Consistently(to.got, 2*lookEvery).Should(HaveLen(1))
}

func TestAnExpiredCallbackSpendsNoWake(t *testing.T) {
	r := newRig(t, setup{})
	to := r.receiver(200)
	p := webhook(to.url, secretOf("a"))
	p.TTLMs = 1
	granted, err := r.events("subscribe", p)
	r.Expect(err).To(Succeed())
	time.Sleep(time.Until(granted.RefreshBefore) + lookEvery)
	r.Expect(r.events("unsubscribe", p)).Error().To(failWith(-32023, "subscription"))
	r.emit(1, `{}`)
	r.Eventually(r.poll).Should(HaveLen(1))
	r.Expect(to.got()).To(BeEmpty())
}

func TestClientsHearThatTheSubscriptionIsGone(t *testing.T) {
	r := newRig(t, setup{})
	to := r.receiver(200)
	r.subscribe(to, "a")
	r.Expect(r.operator.Unsubscribe(t.Context(), r.sub.ID)).To(Succeed())
	r.Eventually(to.got).Should(ConsistOf(And(
		HaveField("Body.Type", "terminated"), HaveField("Body.Error", failWith(-32024, "is gone")))))
	r.Expect(r.events("subscribe", webhook(to.url, secretOf("a")))).Error().To(failWith(-32024, "is gone"))
	r.Expect(r.events("poll", params{Name: "wake.due"})).Error().To(failWith(-32024, "is gone"))
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	r := newRig(t, setup{})
	to := r.receiver(200)
	redirects := r.serve(http.RedirectHandler(to.url, http.StatusTemporaryRedirect))
	push := webhook(to.url, secretOf("a"))
	push.Delivery["mode"] = "push"
	for _, c := range []struct {
		method string
		params params
		code   int64
		cause  string
	}{
		{"poll", params{Name: "other"}, -32023, "the only one is wake.due"},
		{"poll", params{Name: "wake.due", Arguments: map[string]string{"a": "b"}}, -32602, "takes no arguments"},
		{"subscribe", push, -32026, "deliveryMode"},
		{"subscribe", webhook(to.url, "whsec_c2hvcnQ="), -32602, "24 to 64 bytes"},
		{"subscribe", webhook("/hook", secretOf("a")), -32602, "must begin with https://"},
		{"subscribe", webhook(to.url, secretOf("b")), -32027, `"reason":"challenge_failed"`},
		{"subscribe", webhook(redirects, secretOf("a")), -32027, `"reason":"challenge_failed"`},
		{"unsubscribe", webhook(to.url, ""), -32023, "not subscribed"},
	} {
		r.Expect(r.events(c.method, c.params)).Error().To(failWith(c.code, c.cause))
	}
}

func TestCallbacksGetTheHubsAddressGuard(t *testing.T) {
	r := newRig(t, setup{guarded: true})
	var connections atomic.Int64
	own := httptest.NewUnstartedServer(http.NotFoundHandler())
	own.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	own.StartTLS()
	defer own.Close()
	plain := strings.Replace(own.URL, "https", "http", 1)
	r.Expect(r.events("subscribe", webhook(plain, secretOf("a")))).Error().To(failWith(-32602, "must be https"))
	r.Expect(r.events("subscribe", webhook(own.URL, secretOf("a")))).Error().To(failWith(-32027, "public address"))
	r.Expect(connections.Load()).To(BeZero())
}
