package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

func (h testHub) as(token string) testHub {
	h.token = token
	return h
}

func (h testHub) newKey(members string) testHub {
	return h.as(h.do("POST", "/keys", members).Get("token").Str)
}

func eventOf(bytes int) string { return `{"type":"t","data":"` + strings.Repeat("a", bytes) + `"}` }

func TestTheOwnerSeesWhereTheHubGaveUp(t *testing.T) {
	store := NewMemoryStore(DefaultMemoryBytes)
	h := start(t, Config{Store: store})
	sub := h.subscribe(`{"filter":{"schema":{"pattern":"[a-z]{1000}X|^a$"}}}`)
	for _, bytes := range []int{200_000, 200_000, 1} {
		h.do("POST", "/events", eventOf(bytes))
	}
	h.Expect(h.do("POST", sub+"/ack", `{"cursor":"3"}`).Get("undecided").Raw).To(MatchJSON(`{"count":2,"last":"2"}`))
	restarted := start(t, Config{Store: store})
	h.Expect(restarted.do("GET", sub, "").Get("undecided.count").Int()).To(BeEquivalentTo(2))
}

func TestAStoredSchemaBeyondTheLimitsStopsNothing(t *testing.T) {
	store := NewMemoryStore(DefaultMemoryBytes)
	schema := `{"pattern":"` + strings.Repeat("[a-z]{1000}", 1400) + `"}`
	released := Subscription{ID: "sub_1", Filter: client.Filter{Schema: []byte(schema)}}
	NewWithT(t).Expect(store.CreateSubscription(t.Context(), released)).To(Succeed())
	h := start(t, Config{Store: store})
	h.Expect(h.try("POST", "/subscriptions", `{"filter":{"schema":`+schema+`}}`)).To(HaveHTTPStatus(400))
	h.do("POST", "/events", eventOf(1))
	h.Expect(h.do("GET", "/subscriptions", "").Get("0.undecided.count").Int()).To(BeEquivalentTo(1))
	h.do("DELETE", "/subscriptions/sub_1", "")
}

// impatientStore ends a request after each batch that it has read for it.
type impatientStore struct {
	Store
	leave atomic.Pointer[context.CancelFunc]
	scans atomic.Int64
}

func (s *impatientStore) Scan(ctx context.Context, q Query) (Batch, error) {
	if leave := s.leave.Load(); leave != nil && s.scans.Add(1)%2 == 0 {
		(*leave)()
	}
	q.Limit = 10
	return s.Store.Scan(ctx, q)
}

func TestAScanKeepsItsProgressWhenItsClientLeaves(t *testing.T) {
	store := &impatientStore{Store: NewMemoryStore(DefaultMemoryBytes)}
	h := start(t, Config{Store: store})
	const filter = `"filter":{"schema":{"const":"aa"}}`
	sub := h.subscribe(`{` + filter + `}`)
	for i := range 100 {
		h.do("POST", "/events", eventOf(1+i/99))
	}
	for _, request := range [][3]string{
		{"GET", sub + "/wait?timeout=0"}, {"POST", "/subscriptions", `{"from":"start",` + filter + `}`},
	} {
		status := 0
		for try := 0; try < 20 && status/100 != 2; try++ {
			ctx, leave := context.WithCancel(t.Context())
			store.leave.Store(&leave)
			answer := httptest.NewRecorder()
			body := strings.NewReader(request[2])
			h.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, request[0], "http://localhost"+request[1], body))
			status = answer.Code
		}
		h.Expect(status).To(BeElementOf(200, 201), request[1])
	}
}

// stalledWriter is a client that reads nothing until the test ends.
type stalledWriter struct {
	*httptest.ResponseRecorder
	status chan<- int
	ctx    context.Context
}

func (w stalledWriter) WriteHeader(status int) { w.status <- status }

func (w stalledWriter) Write(body []byte) (int, error) {
	<-w.ctx.Done()
	return len(body), nil
}

func (h testHub) stall(ctx context.Context, method, path string, body io.Reader, status chan<- int) {
	request := httptest.NewRequest(method, "http://localhost"+path, body)
	request.Header.Set("Authorization", "Bearer "+h.token)
	go h.ServeHTTP(stalledWriter{httptest.NewRecorder(), status, ctx}, request)
}

func TestSlowReadersTakeOnlyTheirOwnShare(t *testing.T) {
	h := start(t, Config{OperatorToken: "operator"})
	slow, other := h.newKey(`{"role":"subscriber"}`), h.newKey(`{"role":"subscriber"}`)
	slowSub, otherSub := slow.subscribe(`{}`), other.subscribe(`{}`)
	for range 4 {
		h.do("POST", "/events", eventOf(1_000_000))
	}
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	statuses, counts := make(chan int), map[int]int{}
	for range 20 {
		slow.stall(ctx, "GET", slowSub+"/events", nil, statuses)
		counts[<-statuses]++
	}
	h.Expect(counts).To(Equal(map[int]int{200: 8, 429: 12}))
	other.do("GET", otherSub+"/events", "")
	slow.do("GET", slowSub+"/wait", "")
	leave()
	h.Eventually(func() int { return slow.try("GET", slowSub+"/events", "").Code }).Should(Equal(200))
}

func TestStalledSendersTakeOnlyTheirOwnShare(t *testing.T) {
	h := start(t, Config{OperatorToken: "operator"})
	slow, other := h.newKey(`{"role":"emitter","source":"a"}`), h.newKey(`{"role":"emitter","source":"b"}`)
	var senders []*io.PipeWriter
	for range 40 {
		body, sender := io.Pipe()
		slow.stall(t.Context(), "POST", "/events", body, make(chan int, 1))
		_, _ = io.WriteString(sender, eventOf(1_000_000))
		senders = append(senders, sender)
	}
	h.Expect(slow.try("POST", "/events", eventOf(1_000_000))).To(HaveHTTPStatus(http.StatusTooManyRequests))
	slow.do("POST", "/events", eventOf(1))
	other.do("POST", "/events", eventOf(1_000_000))
	for _, sender := range senders {
		sender.Close()
	}
}

func TestAClockThatStepsBackLengthensNoLimit(t *testing.T) {
	for _, limit := range []string{`"lease_s":60`, `"min_interval_s":60`, `"budget":{"wakes":1,"per_s":60}`} {
		clock := &SystemClock{}
		h := start(t, Config{Clock: clock})
		sub := h.subscribe("{" + limit + "}")
		h.do("POST", "/events", eventOf(1))
		var statuses []int
		for _, step := range []time.Duration{0, -24 * time.Hour, 30 * time.Second, 31 * time.Second} {
			h.Expect(clock.Advance(t.Context(), step)).To(Succeed())
			statuses = append(statuses, h.try("GET", sub+"/wait?timeout=0", "").Code)
		}
		h.Expect(statuses).To(Equal([]int{200, 204, 204, 200}), limit)

		batching := h.subscribe(`{"batch_window_s":60}`)
		h.do("POST", "/events", eventOf(1))
		h.Expect(clock.Advance(t.Context(), -24*time.Hour)).To(Succeed())
		h.Expect(h.try("GET", batching+"/wait?timeout=0", "")).To(HaveHTTPStatus(200))
	}
}

func TestTrimmingMemoryGivesAllTheRoomBack(t *testing.T) {
	g, store := NewWithT(t), NewMemoryStore(4<<20)
	g.Expect(store.Scan(t.Context(), Query{})).To(Equal(Batch{Events: []Event{}}))
	fill := func(round int) (added int) {
		for ; ; added++ {
			name := fmt.Sprintf("%d-%05d", round, added)
			if _, _, err := store.Append(t.Context(), Event{ID: name, Type: "t", Subject: name}); err != nil {
				return added
			}
		}
	}
	first := fill(1)
	g.Expect(store.Trim(t.Context(), time.Now())).To(Succeed())
	g.Expect(fill(2)).To(Equal(first))
	batch, err := store.Scan(t.Context(), Query{By: BySubject, Patterns: []string{"1-*", "2-0000*"}, Limit: 100})
	g.Expect(batch.Events, err).To(HaveLen(10))
}

func TestAChallengeHasWhatWebSubDemands(t *testing.T) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("hub.lease_seconds") != "" {
			fmt.Fprint(w, r.FormValue("hub.challenge"))
		}
	}))
	defer receiver.Close()
	start(t, Config{AllowPrivateTargets: true}).subscribe(`{"delivery":{"mode":"webhook","url":"` + receiver.URL + `"}}`)
}
