package watcher

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// A story lists the requests of a watcher and its long pauses. The first request of one kind is told to wait an hour.
type story struct {
	mu    sync.Mutex
	steps []string
}

func (s *story) add(step string) (isFirst bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFirst = !strings.Contains(strings.Join(s.steps, " "), step)
	s.steps = append(s.steps, step)
	return isFirst
}

func (s *story) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.steps, " ")
}

func toldToWait(t *testing.T, refused string) (*Watcher, *story) {
	s := &story{}
	w := behindProxy(t, 60, func(w http.ResponseWriter, r *http.Request) bool {
		kind := path.Base(r.URL.Path)
		if strings.HasPrefix(kind, "sub_") {
			kind = "look"
		}
		if !s.add(kind) || kind != refused {
			return false
		}
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	w.Agent = func(context.Context, client.Ping) error { return nil }
	w.Sleep = func(_ context.Context, d time.Duration) {
		if d > 30*time.Minute {
			s.add("pause")
		}
	}
	return w, s
}

func TestNoRequestComesBeforeARetryAfter(t *testing.T) {
	for _, refused := range []string{"look", "release", "info", "outcome"} {
		t.Run(refused, func(t *testing.T) {
			w, s := toldToWait(t, refused)
			w.wake(t.Context(), takeWake(t, w))
			w.look(t.Context())
			g := NewWithT(t)
			g.Expect(s.String()).To(ContainSubstring(refused + " pause "))
			g.Expect(strings.Count(s.String(), "pause")).To(Equal(1))
		})
	}
}

func TestAStoppedWatcherSitsOutNoRetryAfter(t *testing.T) {
	w, s := toldToWait(t, "look")
	w.Sleep = nil
	ctx, stop := context.WithCancel(t.Context())
	w.Agent = func(context.Context, client.Ping) error { stop(); return nil }
	w.wake(ctx, takeWake(t, w))
	NewWithT(t).Expect(s.String()).To(HaveSuffix("wait look"))
}

func TestAOneshotSitsOutNoLongRetryAfter(t *testing.T) {
	w, s := toldToWait(t, "look")
	g := NewWithT(t)
	g.Expect(w.Hub.Emit(t.Context(), client.Event{Type: "task"})).Error().NotTo(HaveOccurred())
	g.Expect(w.Once(t.Context())).To(MatchError(ContainSubstring("release the lease: not sent during the pause")))
	g.Expect(s.String()).To(HaveSuffix("wait look"))
}
