package hub

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
)

// releasedStore has only the methods of the first release, and like a store of that time files no entry.
type releasedStore struct {
	Store
	t *testing.T
}

func (r releasedStore) Update(ctx context.Context, id string, change func(*Subscription) error) (Subscription, error) {
	return r.Store.Update(ctx, id, func(s *Subscription) error {
		err := change(s)
		if len(s.Written) > 0 || len(s.Resolved) > 0 || s.Entries > 0 {
			r.t.Errorf("the store was handed what it cannot file: %+v", s)
		}
		return err
	})
}

func TestAStoreOfTheFirstReleaseServesTheFirstVersionAndClaimsNoMore(t *testing.T) {
	h := start(t, Config{OperatorToken: "t", Store: releasedStore{NewMemoryStore(DefaultMemoryBytes), t}})
	info := h.do("GET", "/info", "")
	h.Expect(info.Get("spec").Str).To(Equal("0.1"))
	h.Expect(info.Get("specs").Exists()).To(BeFalse())
	h.Expect(info.Get("profiles").Value()).To(ConsistOf("core", "economics", "capabilities", "filters", "push"))

	sub := h.subscribe(`{"min_interval_s":3600}`)
	for range 3 {
		h.do("POST", "/events", `{"type":"t"}`)
	}
	wake := h.do("GET", sub+"/wait?timeout=0", "").Get("wake").Str
	h.Expect(h.do("GET", sub+"/events", "").Get("events.#").Int()).To(BeEquivalentTo(3))
	h.do("POST", sub+"/ack", `{"cursor":"1"}`)
	shown := h.do("POST", sub+"/skip", `{"cursor":"2"}`)
	h.Expect(shown.Get("pending").Int()).To(BeEquivalentTo(1))
	h.Expect(shown.Get("held").Exists()).To(BeFalse())

	h.Expect(h.try("GET", sub+"/history", "")).To(HaveHTTPStatus(404))
	h.Expect(h.try("POST", sub+"/outcome", `{"wake":"`+wake+`","status":"done"}`)).To(HaveHTTPStatus(404))
	h.Expect(h.try("POST", sub+"/pause", "")).To(HaveHTTPStatus(404))
	h.Expect(h.try("DELETE", sub+"/dead-letters?cursor=2", "")).To(HaveHTTPStatus(404))
	h.Expect(h.do("GET", sub+"/dead-letters", "").Get("dead_letters.#").Int()).To(BeEquivalentTo(1))
	for _, body := range []string{`{"name":"n"}`, `{"after":"1"}`, `{"since":"2026-01-05T00:00:00Z"}`} {
		h.Expect(h.try("POST", "/subscriptions", body)).To(HaveHTTPStatus(400), body)
	}
}
