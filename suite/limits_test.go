package suite_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// rateLimited refuses as nginx does: with 503, and no Retry-After.
func rateLimited(next http.Handler, perSecond rate.Limit, refused *atomic.Int64) http.Handler {
	limiter := rate.NewLimiter(perSecond, 10)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limiter.Allow() {
			next.ServeHTTP(w, r)
			return
		}
		refused.Add(1)
		http.Error(w, "<h1>503</h1>", http.StatusServiceUnavailable)
	})
}

func connectionLimited(next http.Handler, most int64) http.Handler {
	var open atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer open.Add(-1)
		if open.Add(1) > most {
			http.Error(w, "too many", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func newFaulty(t *testing.T, names ...string) http.Handler {
	faulty, err := faults.New(hub.Config{OperatorToken: operatorToken}, names...)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(faulty.Close)
	return faulty
}

func TestARunFindsThePaceOfAHubAndLeavesNothing(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	reference := newReference(t, hub.Config{})
	limited := serve(t, rateLimited(reference, 150, new(atomic.Int64)))
	result := run(t, suite.Config{Hub: limited, Focus: "hub/(contract|cursor-idempotency|parking)/"})
	expectAllPass(t, result)
	g.Expect(result.Notes).To(ConsistOf(ContainSubstring("the run slowed down")))
	g.Expect(idsAt(t, reference, "/subscriptions")).To(BeEmpty())
	g.Expect(idsAt(t, reference, "/keys")).To(BeEmpty())
}

func TestABrokenHubStillFailsUnderARateLimit(t *testing.T) {
	t.Parallel()
	limited := serve(t, rateLimited(newFaulty(t, "stale-ack-rewinds"), 150, new(atomic.Int64)))
	result := run(t, suite.Config{Hub: limited, Focus: "hub/cursor-idempotency/"})
	NewWithT(t).Expect(withStatus(result, report.Fail)).To(ContainElement("hub/cursor-idempotency/stale-ack"))
}

func TestARateThatIsGivenIsKept(t *testing.T) {
	t.Parallel()
	var refused atomic.Int64
	limited := serve(t, rateLimited(newReference(t, hub.Config{}), 150, &refused))
	expectAllPass(t, run(t, suite.Config{Hub: limited, Focus: "hub/contract/", Rate: 60}))
	NewWithT(t).Expect(refused.Load()).To(BeZero())
}

func TestACheckThatWantsMoreConnectionsThanItGetsUsesFewer(t *testing.T) {
	t.Parallel()
	limited := serve(t, connectionLimited(newReference(t, hub.Config{}), 20))
	expectAllPass(t, run(t, suite.Config{Hub: limited, Focus: "fan-out|emit-races-wait"}))
}

// reading replaces the answers to reads of a subscription's events.
func reading(next http.Handler, answer http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/subscriptions/") && strings.HasSuffix(r.URL.Path, "/events") {
			w.Header().Set("Content-Type", "application/json")
			answer(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestAnAnswerWithoutEndIsAFailure(t *testing.T) {
	t.Parallel()
	spaces := bytes.Repeat([]byte(" "), 1<<20)
	var member bytes.Buffer
	zipper := gzip.NewWriter(&member)
	_, _ = zipper.Write(spaces)
	zipper.Close()
	forever := func(w http.ResponseWriter, part []byte) {
		for err := error(nil); err == nil; {
			_, err = w.Write(part)
		}
	}
	var pages atomic.Int64
	for name, c := range map[string]struct {
		fails  string
		answer http.HandlerFunc
	}{
		"body": {"hub/contract/json", func(w http.ResponseWriter, _ *http.Request) { forever(w, spaces) }},
		"gzip": {"hub/contract/json", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			forever(w, member.Bytes())
		}},
		"pages": {"hub/log/progress", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"events":[],"cursor":"c%d","has_more":true}`, pages.Add(1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			endless := serve(t, reading(newReference(t, hub.Config{}), c.answer))
			result := run(t, suite.Config{Hub: endless, Focus: "^" + c.fails + "$"})
			NewWithT(t).Expect(withStatus(result, report.Fail)).To(ConsistOf(c.fails))
		})
	}
}

func TestAHubThatDeadlocksWhileInfoAnswersIsOneDiagnosis(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	reference, release := newReference(t, hub.Config{}), make(chan struct{})
	defer close(release)
	var emits atomic.Int64
	locking := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/events" {
			emits.Add(1)
		}
		if emits.Load() > 3 && r.URL.Path != "/info" {
			<-release
			return
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: locking, Slack: 3 * time.Second, Parallel: 3})
	g.Expect(withStatus(result, report.Fail)).To(BeEmpty())
	g.Expect(withStatus(result, report.Error)).To(HaveLen(1))
	g.Expect(result.Notes).To(ContainElement(ContainSubstring("it seems deadlocked")))
}
