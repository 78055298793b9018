package bridge

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

type feedRequest struct {
	at     time.Time
	header http.Header
}

// A feedRig adds a feed's server to the rig.
type feedRig struct {
	*rig
	feed Feed

	serving  sync.Mutex
	handler  http.HandlerFunc
	received []feedRequest
}

func newFeedRig(t *testing.T) *feedRig {
	r := &feedRig{rig: newRig(t)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.serving.Lock()
		defer r.serving.Unlock()
		r.received = append(r.received, feedRequest{time.Now(), request.Header})
		r.handler(w, request)
	}))
	t.Cleanup(server.Close)
	r.feed = Feed{Sink: r.sink, Polling: r.once(), URL: server.URL + "/feed?key=hush", Type: "feed.entry"}
	return r
}

func (r *feedRig) serve(handler http.HandlerFunc) {
	r.serving.Lock()
	defer r.serving.Unlock()
	r.handler = handler
}

func (r *feedRig) requests() []feedRequest {
	r.serving.Lock()
	defer r.serving.Unlock()
	return slices.Clone(r.received)
}

var feedModified = time.Date(2026, 3, 3, 9, 0, 0, 0, time.UTC)

// publish serves entries with these links, the first of them as the newest.
func (r *feedRig) publish(names ...string) {
	body := rss("<link>urn:" + strings.Join(names, "</link></item><item><link>urn:") + "</link>")
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf("%q", strings.Join(names, "-")))
		http.ServeContent(w, request, "", feedModified, strings.NewReader(body))
	})
}

func (r *feedRig) poll() error { return r.feed.Run(r.t.Context()) }

func (r *feedRig) keepPolling() {
	r.feed.Once = false
	r.background(r.feed.Run)
}

func (r *feedRig) emitted() (names []string) {
	for _, event := range r.events() {
		names = append(names, strings.TrimPrefix(event.Subject, "urn:"))
	}
	return names
}

func TestAFeedsEntriesAreEmittedOnceAcrossRestarts(t *testing.T) {
	r := newFeedRig(t)
	for _, names := range [][]string{{"archive"}, {"b", "a", "archive"}, {"c"}, {"c", "b", "a", "archive"}} {
		r.publish(names...)
		r.Expect(r.poll()).To(Succeed())
	}
	r.Expect(r.emitted()).To(Equal([]string{"a", "b", "c"}))
	r.Expect(r.emits.Load()).To(BeEquivalentTo(3), "the hub's memory of repeats is not needed")

	r.feed.Polling, r.feed.Backfill = r.once(), true
	r.Expect(r.poll()).To(Succeed())
	r.Expect(r.emitted()).To(Equal([]string{"a", "b", "c", "archive"}), "the ids do not depend on the state")
}

func TestAnUnchangedFeedCostsOneConditionalRequest(t *testing.T) {
	r := newFeedRig(t)
	r.feed.Backfill = true
	r.publish("a")
	r.Expect(r.poll()).To(Succeed())
	r.Expect(r.poll()).To(Succeed())
	r.Expect(r.requests()).To(HaveLen(2))
	r.Expect(r.requests()[1].header.Get("If-None-Match")).To(Equal(`"a"`))
	r.Expect(r.requests()[1].header.Get("If-Modified-Since")).To(Equal(feedModified.Format(http.TimeFormat)))
	r.Expect(r.emits.Load()).To(BeEquivalentTo(1))
}

func TestEntriesThatLeaveTheFeedWhileTheHubIsDownAreKept(t *testing.T) {
	r := newFeedRig(t)
	r.feed.Backfill = true
	r.hubDown()
	for _, name := range []string{"a", "b"} {
		r.publish(name)
		r.Expect(r.poll()).NotTo(Succeed())
	}
	r.hubUp()
	r.Expect(r.poll()).To(Succeed())
	r.Expect(r.emitted()).To(Equal([]string{"a", "b"}))
}

func TestABrokenFeedIsLoggedAndTriedAgainLaterEachTime(t *testing.T) {
	r := newFeedRig(t)
	r.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<rss><channel><item>") })
	r.keepPolling()
	r.Eventually(func() int { return len(r.requests()) }).Should(BeNumerically(">=", 4))
	r.Expect(r.requests()[3].at.Sub(r.requests()[2].at)).To(BeNumerically(">=", 8*r.feed.Interval))
	r.Expect(r.log()).To(ContainSubstring("no well-formed feed"))

	r.publish("archive")
	r.Eventually(r.log).Should(ContainSubstring("first poll"), "a failed poll is not the first")
	r.publish("a", "archive")
	r.Eventually(r.emitted).Should(Equal([]string{"a"}))
}

func TestBackoffIsBounded(t *testing.T) {
	g, p := NewWithT(t), Polling{Interval: time.Minute}
	g.Expect(p.backoff(40*time.Minute, io.EOF)).To(Equal(time.Hour))
	g.Expect(p.backoff(40*time.Minute, &net.OpError{Op: "dial"})).To(Equal(5*time.Minute), "offline")
	g.Expect(p.backoff(40*time.Minute, nil)).To(Equal(time.Minute))
	g.Expect(Polling{Interval: 6 * time.Hour}.backoff(0, io.EOF)).To(Equal(6 * time.Hour))
}

func TestAFeedsRetryAfterOutlastsARestart(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]func() string{
		"seconds": func() string { return "2" },
		"date":    func() string { return time.Now().Add(3 * time.Second).UTC().Format(http.TimeFormat) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newFeedRig(t)
			r.serve(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", value())
				w.WriteHeader(http.StatusTooManyRequests)
			})
			r.Expect(r.poll()).To(MatchError(ContainSubstring("429")))
			r.keepPolling()
			r.Eventually(func() int { return len(r.requests()) }).Should(BeNumerically(">=", 2))
			r.Expect(r.requests()[1].at.Sub(r.requests()[0].at)).To(BeNumerically(">=", 2*time.Second))
		})
	}
}

func TestASecretInTheFeedsURLGoesNowhere(t *testing.T) {
	r := newFeedRig(t)
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/feed" {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, request, "/moved?key=hush", http.StatusFound)
	})
	r.Expect(r.poll()).To(MatchError(Not(ContainSubstring("hush"))))
	r.Expect(r.requests()[1].header).NotTo(HaveKey("Referer"))
	r.feed.Backfill = true
	r.publish("a")
	r.Expect(r.poll()).To(Succeed())
	state, _ := os.ReadFile(r.feed.StateFile)
	r.Expect(string(state) + r.log() + string(toJSON(r.events()))).To(And(ContainSubstring("urn:a"), Not(ContainSubstring("hush"))))
}

func TestAStateFileThatIsNotOursIsLeftAlone(t *testing.T) {
	r := newFeedRig(t)
	for content, cause := range map[string]string{
		`{"format":1,"state":`:          "damaged",
		`{"name":"my-package"}`:         "no state file",
		`{"format":2,"state":[]}`:       "newer release",
		`{"format":1,"origin":"other"}`: "another source",
	} {
		r.Expect(os.WriteFile(r.feed.StateFile, []byte(content), 0o600)).To(Succeed())
		r.Expect(r.poll()).To(MatchError(ContainSubstring(cause)))
		r.Expect(os.ReadFile(r.feed.StateFile)).To(BeEquivalentTo(content))
	}
	r.Expect(r.requests()).To(BeEmpty())
}

func TestTwoBridgesCannotShareAStateFile(t *testing.T) {
	r := newFeedRig(t)
	r.publish("a")
	second := r.feed
	r.keepPolling()
	r.Eventually(r.requests).ShouldNot(BeEmpty())
	r.Expect(second.Run(t.Context())).To(MatchError(ContainSubstring("another bridge is running")))
}
