package hub

// The conformance suite tests what the protocol says. These tests cover what is this hub's own, or out of a client's sight.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/ids"
)

type testHub struct {
	*Hub
	*WithT
	token string
}

func start(t *testing.T, config Config) testHub {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	config.Open = config.OperatorToken == ""
	h, err := New(config)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(h.Close)
	return testHub{h, g, config.OperatorToken}
}

func (h testHub) try(method, path, body string, header ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+h.token)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, req)
	return answer
}

func (h testHub) do(method, path, body string, header ...string) gjson.Result {
	h.THelper()
	answer := h.try(method, path, body, header...)
	h.Expect(answer).To(HaveHTTPStatus(200, 201, 204))
	return gjson.Parse(answer.Body.String())
}

func (h testHub) subscribe(body string) (path string) {
	return "/subscriptions/" + h.do("POST", "/subscriptions", body).Get("id").Str
}

func TestAFullHubRefusesAndKeepsWhatItHas(t *testing.T) {
	h := start(t, Config{OperatorToken: "t", Store: NewMemoryStore(100_000), TestClock: true, Retention: MinRetention})
	sub := h.subscribe(`{}`)
	fill := func(path, body string) (accepted int) {
		for ; accepted < 1000; accepted++ {
			if answer := h.try("POST", path, body); answer.Code != http.StatusCreated {
				h.Expect(answer).To(And(HaveHTTPStatus(507), HaveHTTPBody(ContainSubstring("log_full"))))
				break
			}
		}
		return accepted
	}
	events := fill("/events", `{"type":"t"}`)
	h.Expect(events).To(BeNumerically("~", 180, 60))
	h.Expect(fill("/subscriptions", `{}`) + fill("/keys", `{"role":"subscriber"}`)).To(BeZero())
	h.Expect(h.try("POST", sub+"/skip", `{"cursor":"1"}`)).To(HaveHTTPStatus(507))
	h.Expect(h.do("GET", sub+"/events?limit=1000", "").Get("events.#").Int()).To(BeEquivalentTo(events))

	h.do("POST", sub+"/ack", fmt.Sprintf(`{"cursor":%d}`, events))
	h.do("POST", "/_test/clock", `{"advance_s":700000}`)
	h.Expect(fill("/events", `{"type":"t"}`)).To(BeElementOf(events-1, events),
		"dropping events gives back their room, of which the ack's entry in the history takes a little")
}

func TestRetentionIsHeldUpOnlyByPendingEvents(t *testing.T) {
	h := start(t, Config{TestClock: true, Retention: MinRetention})
	idle, away := h.subscribe(`{"filter":{"types":["never"]}}`), h.subscribe(`{"filter":{"types":["b"]}}`)
	for _, kind := range "aaba" {
		h.do("POST", "/events", `{"type":"`+string(kind)+`"}`)
	}
	h.do("POST", "/_test/clock", `{"advance_s":690000}`)
	h.Expect(h.do("GET", "/events?after=0", "").Get("events.#").Raw).To(Equal("4"))
	h.do("POST", "/_test/clock", `{"advance_s":2000}`)
	h.Expect(h.try("GET", "/events?after=1", "")).To(And(HaveHTTPStatus(410), HaveHTTPBody(ContainSubstring(`"oldest":"2"`))))
	h.Expect(h.do("GET", "/events", "").Get("events.#.seq").Raw).To(Equal("[3,4]"))
	h.Expect(h.do("GET", away+"/events?after=0", "").Get("events.#.seq").Raw).To(Equal("[3]"))
	h.Expect(h.do("GET", idle, "").Get("cursor").Str).To(Equal("0"))

	h.do("POST", away+"/skip", `{"cursor":"3"}`)
	h.do("POST", "/_test/clock", `{"advance_s":0}`)
	h.Expect(h.do("GET", "/events", "").Raw).To(MatchJSON(`{"events":[],"cursor":"4","has_more":false}`))
	h.Expect(h.do("GET", away+"/dead-letters", "").Get("dead_letters.0.event.type").Str).To(Equal("b"))
}

func TestEmitRate(t *testing.T) {
	h := start(t, Config{OperatorToken: "t", TestClock: true, EmitRate: 0.001})
	newKey := func() string {
		return "Bearer " + h.do("POST", "/keys", `{"role":"emitter","source":"s"}`).Get("token").Str
	}
	key := newKey()
	h.do("POST", "/events", `{"type":"t"}`, "Authorization", key)
	h.Expect(h.try("POST", "/events", `{"type":"t"}`, "Authorization", key)).To(And(HaveHTTPStatus(429), HaveHTTPHeaderWithValue("Retry-After", "1000")))
	h.do("POST", "/events", `{"type":"t"}`, "Authorization", newKey())
	h.do("POST", "/_test/clock", `{"advance_s":1000}`)
	h.do("POST", "/events", `{"type":"t"}`, "Authorization", key)
}

func TestOnlyHashesOfTokensAreStored(t *testing.T) {
	h := start(t, Config{OperatorToken: "t"})
	key := h.do("POST", "/keys", `{"role":"subscriber"}`).Get("token").Str
	token := h.do("POST", "/subscriptions", `{}`, "Authorization", "Bearer "+key).Get("token").Str
	keys, _ := h.store.Keys(t.Context(), "", 9)
	subs, _ := h.store.Subscriptions(t.Context(), Listing{Limit: 9})
	h.Expect(fmt.Sprint(keys, subs)).To(And(
		ContainSubstring(ids.Hash(key)), ContainSubstring(ids.Hash(token)), Not(ContainSubstring(key)), Not(ContainSubstring(token))))
}

func TestPingsNameThePrefix(t *testing.T) {
	h := start(t, Config{})
	sub := h.subscribe(`{}`)
	h.do("POST", "/events", `{"type":"t"}`)
	answer := httptest.NewRecorder()
	http.StripPrefix("/a b", h).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "https://localhost:8/a%20b"+sub+"/wait", nil))
	h.Expect(gjson.Get(answer.Body.String(), "hub").Str).To(Equal("https://localhost:8/a%20b"))
	h.Expect(h.try("GET", sub+"/wait", "", "Sec-Fetch-Site", "cross-site")).To(HaveHTTPStatus(403))
}

// flakyStore counts the events that scans examine, and can be down.
type flakyStore struct {
	Store
	examined atomic.Int64
	down     atomic.Bool
}

func (s *flakyStore) Scan(ctx context.Context, q Query) (Batch, error) {
	if s.down.Load() {
		return Batch{}, errors.New("password=hunter2")
	}
	batch, err := s.Store.Scan(ctx, q)
	s.examined.Add(int64(len(batch.Events)))
	return batch, err
}

func TestWorkDoesNotGrowWithTheLog(t *testing.T) {
	store := &flakyStore{Store: NewMemoryStore(DefaultMemoryBytes)}
	for i := range 50_000 {
		kind := map[bool]string{true: "rare", false: "common"}[i%20_000 == 19_999]
		_, _, _ = store.Append(t.Context(), Event{ID: fmt.Sprint(i), Type: kind + ".made", Source: kind, Subject: kind, JSON: []byte(`{"data":"` + kind + `"}`)})
	}
	h := start(t, Config{Store: store})
	use := func(h testHub, sub string) {
		h.do("GET", sub+"/wait?timeout=0", "")
		h.do("POST", sub+"/ack", `{"cursor":`+h.do("GET", sub+"/events", "").Get("events.0.seq").Raw+`}`)
	}
	for _, filter := range []string{`{}`, `{"types":["rare.*"]}`, `{"types":["*"],"sources":["rare"]}`, `{"subjects":["rare"]}`} {
		use(h, h.subscribe(`{"from":"start","filter":`+filter+`}`))
		h.Expect(store.examined.Swap(0)).To(BeNumerically("<", 2000), filter)
	}
	sub := h.subscribe(`{"from":"start","filter":{"where":[{"path":"/data","op":"eq","value":"rare"}]}}`)
	store.examined.Store(0)
	use(h, sub)
	h.do("GET", sub+"/wait?timeout=0", "")
	h.Expect(store.examined.Swap(0)).To(BeZero(), "a predicate examines each event once")
	use(start(t, Config{Store: store}), sub)
	h.Expect(store.examined.Swap(0)).To(BeNumerically("<=", 10_001), "and a restart goes on from the first pending one")

	store.down.Store(true)
	h.Expect(h.try("GET", "/events", "")).To(And(HaveHTTPStatus(503), HaveHTTPHeaderWithValue("Retry-After", "1"), Not(HaveHTTPBody(ContainSubstring("hunter2")))))
}

func TestOnlyPublicAddressesAreCalled(t *testing.T) {
	own := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the hub called a loopback address") }))
	defer own.Close()
	h := start(t, Config{})
	for url, why := range map[string]string{own.URL: "not public", strings.Replace(own.URL, "https", "http", 1): "plain HTTP"} {
		h.Expect(h.try("POST", "/subscriptions", `{"delivery":{"mode":"webhook","url":"`+url+`"}}`)).To(
			HaveHTTPBody(And(ContainSubstring("verification_failed"), ContainSubstring(why))))
	}
}

func TestAPushCutOffByShutdownIsSentAgainAtOnce(t *testing.T) {
	ids := make(chan string, 2)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, r.FormValue("hub.challenge"))
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		ids <- r.Header.Get("Webhook-Id")
		<-r.Context().Done()
	}))
	t.Cleanup(receiver.Close)
	config := Config{Store: NewMemoryStore(DefaultMemoryBytes), AllowPrivateTargets: true}
	h := start(t, config)
	h.subscribe(`{"delivery":{"mode":"webhook","max_attempts":1,"url":"` + receiver.URL + `"}}`)
	h.do("POST", "/events", `{"type":"t"}`)
	var first string
	h.Eventually(ids).Should(Receive(&first))
	h.Close()
	start(t, config).Eventually(ids).Should(Receive(Equal(first)))
}

func TestBinaryMode(t *testing.T) {
	h := start(t, Config{})
	for contentType, c := range map[string][3]string{
		"application/json":         {`{"n": 1.0}`, "data", `{"n": 1.0}`},
		"":                         {`[1]`, "data", `[1]`},
		"text/plain":               {`[1]`, "data", `"[1]"`},
		"application/octet-stream": {"\xff\x00", "data_base64", `"/wA="`},
	} {
		seq := h.do("POST", "/events", c[0], "Content-Type", contentType, "ce-type", "t", "ce-subject", "%E2%82%AC%22").Get("seq").Int()
		event := h.do("GET", fmt.Sprint("/events?after=", seq-1), "").Get("events.0")
		h.Expect([]string{event.Get(c[1]).Raw, event.Get("subject").Str}).To(Equal([]string{c[2], `€"`}))
	}
	h.Expect(h.try("POST", "/events", `1,"source":"smuggled"`, "Content-Type", "application/json", "ce-type", "t")).To(HaveHTTPStatus(400))
}

func FuzzSubscribe(f *testing.F) {
	f.Add(`{"filter":{"types":["a*"],"where":[{"path":"","op":"ne","value":null}],"schema":true},"budget":{"wakes":1e0,"per_s":1e-9},"from":"start"}`)
	f.Add(`{"Filter":{},"lease_s":1e999,"delivery":{"mode":"poll","url":""}}`)
	f.Fuzz(func(t *testing.T, body string) {
		h := start(t, Config{Transport: noNetwork{}})
		h.do("POST", "/events", `{"type":"a"}`)
		answer := h.try("POST", "/subscriptions", body)
		h.Expect(answer).To(HaveHTTPStatus(201, 400, 413))
		h.Expect(json.Valid(answer.Body.Bytes())).To(BeTrue())
	})
}

// A position has one text, so of all texts exactly three are cursors of a log with two events.
func FuzzCursorAndTimeout(f *testing.F) {
	for _, seed := range []string{"0", "2", "3", "02", "+1", "-0", "1.0", "1e0", "55s", "0.5", "9223372036854775808", " 1", "٢", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h := start(t, Config{})
		sub := h.subscribe(`{}`)
		h.do("POST", "/events", `{"type":"a"}`)
		h.do("POST", "/events", `{"type":"a"}`)
		status := func(good bool) int { return map[bool]int{true: 200, false: 400}[good] }
		h.Expect(h.try("GET", "/events?after="+url.QueryEscape(text), "")).To(HaveHTTPStatus(status(text == "0" || text == "1" || text == "2")))

		whole, fraction, dotted := strings.Cut(strings.TrimSuffix(text, "s"), ".")
		isTimeout := whole != "" && dotted == (fraction != "") && strings.Trim(whole+fraction, "0123456789") == ""
		h.Expect(h.try("GET", sub+"/wait?timeout="+url.QueryEscape(text), "")).To(HaveHTTPStatus(status(isTimeout)))
	})
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }
