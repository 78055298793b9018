package bridge

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/githubtest"
)

const detailRequests, listRequests = "/deliveries/", "/deliveries?"

type reconcileRig struct {
	*rig
	github  *githubtest.Server
	hook    GitHubHook
	polling Polling
}

func newReconcileRig(t *testing.T, allowedTypes ...string) reconcileRig {
	r, github := newRig(t, allowedTypes...), githubtest.Start(t)
	return reconcileRig{r, github, GitHubHook{APIURL: github.APIURL, Owner: githubtest.Repo, ID: githubtest.HookID, Token: githubtest.Token}, r.once()}
}

// pass is one run of a new bridge, which knows only what its state file says.
func (r reconcileRig) pass() error {
	return (&GitHub{Sink: r.sink, IgnoreSenders: []string{"agent"}}).Reconcile(r.t.Context(), r.hook, r.polling, time.Time{})
}

func (r reconcileRig) keepReconciling(g *GitHub) {
	r.polling.Once = false
	r.background(func(ctx context.Context) error { return g.Reconcile(ctx, r.hook, r.polling, time.Time{}) })
}

// lost records an issue that was opened so long ago and never delivered.
func (r reconcileRig) lost(ago time.Duration) string {
	d := r.github.IssueOpened(1, "ada")
	d.DeliveredAt = d.DeliveredAt.Add(-ago)
	r.github.Record(d)
	return d.GUID
}

func TestReconcilingEmitsEachMissedDeliveryOnceOldestFirst(t *testing.T) {
	r := newReconcileRig(t)
	var want []string
	for hours := 10; hours > 0; hours-- {
		want = append(want, r.lost(time.Duration(hours)*time.Hour))
	}
	relayed, bare := r.github.IssueOpened(2, "ada"), r.github.IssueOpened(3, "ada")
	relayed.StatusCode, bare.Payload = 200, nil
	r.github.Record(relayed, relayed, bare, r.github.Commented(2, "agent"), githubtest.Delivery{GUID: "ping", Event: "ping", DeliveredAt: bare.DeliveredAt})
	r.Expect(r.pass()).To(Succeed())
	want = append(want, relayed.GUID, bare.GUID)
	r.Expect(r.ids()).To(Equal(want))
	r.Expect(r.events()).To(HaveEach(HaveField("Type", "github.issues.opened")))
	r.Expect(r.github.Requests(detailRequests)).To(Equal(13))

	pages := r.github.Requests(listRequests)
	late := r.lost(10 * time.Minute)
	r.Expect(r.pass()).To(Succeed())
	r.Expect(r.ids()).To(Equal(append(want, late)), "a delivery that was listed late, behind newer ones")
	r.Expect(r.github.Requests(detailRequests)).To(Equal(14))
	r.Expect(r.github.Requests(listRequests)-pages).To(Equal(3), "paging stops at what is dealt with")
}

func TestTheFirstRunCanBeLimited(t *testing.T) {
	r := newReconcileRig(t)
	r.lost(3 * time.Hour)
	recent := r.lost(time.Minute)
	r.Expect((&GitHub{Sink: r.sink}).Reconcile(t.Context(), r.hook, r.polling, time.Now().Add(-time.Hour))).To(Succeed())
	r.Expect(r.pass()).To(Succeed())
	r.Expect(r.ids()).To(Equal([]string{recent}))
}

func TestWhatTheListenerGotIsNotFetchedAndAQuietHookIsAskedConditionally(t *testing.T) {
	r := newReconcileRig(t)
	g := &GitHub{Sink: r.sink}
	handler, _ := g.Handler(githubtest.Secret)
	received := r.github.IssueOpened(1, "ada")
	r.Expect(serve(handler, asJSON(received))).To(HaveHTTPStatus(200))
	r.github.Record(received)
	conditional := make(chan bool, 1)
	r.github.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.Header.Get("If-None-Match") != "" && len(conditional) == 0 {
			conditional <- true
		}
		return false
	})
	r.keepReconciling(g)
	r.Eventually(conditional).Should(Receive())
	lost := r.lost(0)
	r.Eventually(r.ids).Should(Equal([]string{received.GUID, lost}))
	r.Expect(r.github.Requests(detailRequests)).To(Equal(1))
}

func TestAFailedDeliveryHoldsUpNoOtherAndIsNotForgotten(t *testing.T) {
	r := newReconcileRig(t)
	old, recent := r.lost(5*time.Hour), r.lost(0)
	r.hubDown()
	r.Expect(r.pass()).To(MatchError(ContainSubstring("emit delivery " + old)))
	r.hubUp()
	failed := false
	r.github.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if failed || !strings.Contains(request.URL.Path, detailRequests) {
			return false
		}
		failed = true
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	r.Expect(r.pass()).To(MatchError(ContainSubstring("GitHub answered 502")))
	r.Expect(r.ids()).To(Equal([]string{recent}))
	r.Expect(r.pass()).To(Succeed())
	r.Expect(r.ids()).To(Equal([]string{recent, old}))
}

func TestManyUnreadableDeliveriesDoNotBlockALaterOne(t *testing.T) {
	r := newReconcileRig(t)
	for range maxFetchFailures + 1 {
		unreadable := r.github.IssueOpened(1, "ada")
		unreadable.Payload = []byte("[]")
		r.github.Record(unreadable)
	}
	later := r.lost(0)
	r.keepReconciling(&GitHub{Sink: r.sink})
	r.Eventually(r.ids).Should(Equal([]string{later}))
}

func TestATypeThatTheKeyLacksIsFetchedOnceAndKeptForAWiderKey(t *testing.T) {
	r := newReconcileRig(t, "github.issues.*")
	comment := r.github.Commented(1, "ada")
	comment.DeliveredAt = comment.DeliveredAt.Add(-5 * time.Hour)
	r.github.Record(comment)
	first := r.lost(0)
	ctx, stop := context.WithCancel(t.Context())
	done, polling := make(chan error), r.polling
	polling.Once = false
	go func() { done <- (&GitHub{Sink: r.sink}).Reconcile(ctx, r.hook, polling, time.Time{}) }()
	r.Eventually(r.ids).Should(Equal([]string{first}))
	second := r.lost(0)
	r.Eventually(r.ids).Should(Equal([]string{first, second}))
	stop()
	r.Expect(<-done).To(Succeed())
	r.Expect(r.github.Requests(detailRequests)).To(Equal(3))
	r.Expect(r.log()).To(ContainSubstring("403"))

	r.sink.Hub, r.sink.Source = r.operator, "test"
	r.Expect(r.pass()).To(Succeed())
	r.Expect(r.ids()).To(Equal([]string{first, second, comment.GUID}))
}

func TestRateLimitsAreWaitedOut(t *testing.T) {
	t.Parallel()
	usedUp := func(w http.ResponseWriter) {
		skewed := time.Now().Add(-time.Hour) // the reset goes by GitHub's clock
		w.Header().Set("Date", skewed.UTC().Format(http.TimeFormat))
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(skewed.Unix()+2))
	}
	for name, limit := range map[string]func(http.ResponseWriter) bool{
		"Retry-After": func(w http.ResponseWriter) bool {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		},
		"used up":              func(w http.ResponseWriter) bool { usedUp(w); w.WriteHeader(http.StatusForbidden); return true },
		"used up by a success": func(w http.ResponseWriter) bool { usedUp(w); return false },
	} {
		t.Run(name, func(t *testing.T) {
			r := newReconcileRig(t)
			lost := r.lost(0)
			times := make(chan time.Time, 2)
			r.github.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				if len(times) < cap(times) {
					times <- time.Now()
				}
				return len(times) == 1 && limit(w)
			})
			r.keepReconciling(&GitHub{Sink: r.sink})
			r.Eventually(r.ids).Should(Equal([]string{lost}))
			r.github.Intercept(nil)
			limited, next := <-times, <-times
			r.Expect(next.Sub(limited)).To(BeNumerically(">=", 2*time.Second))
		})
	}
}

func TestASecondaryLimitOutlastsARestart(t *testing.T) {
	r := newReconcileRig(t)
	r.github.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, `{"message":"You have exceeded a secondary rate limit."}`, http.StatusForbidden)
		return true
	})
	r.Expect(r.pass()).To(MatchError(errRateLimited))
	r.Expect(r.pass()).To(MatchError(errRateLimited))
	r.Expect(r.github.Requests("")).To(Equal(1))
}

func TestTheTokenGoesToNoOtherServer(t *testing.T) {
	r := newReconcileRig(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other server was called") }))
	defer other.Close()
	r.github.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		http.Redirect(w, request, other.URL, http.StatusMovedPermanently)
		return true
	})
	r.Expect(r.pass()).To(MatchError(ContainSubstring("leads away")))
	r.github.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Link", "<"+other.URL+`>; rel="next"`)
		_, _ = io.WriteString(w, "[]")
		return true
	})
	r.Expect(r.pass()).To(MatchError(ContainSubstring("leads away")))
}

func TestMistakesInTheHookAreNamed(t *testing.T) {
	r := newReconcileRig(t)
	for cause, change := range map[string]func(*GitHubHook){
		"Bad credentials":               func(h *GitHubHook) { h.Token = "wrong" },
		"/orgs/octo/hooks/7/deliveries": func(h *GitHubHook) { h.Owner = "octo" },
		"neither OWNER/REPOSITORY":      func(h *GitHubHook) { h.Owner = "octo/.." },
		"token is missing":              func(h *GitHubHook) { h.Token = "" },
	} {
		wrong := r
		wrong.polling = r.once()
		change(&wrong.hook)
		r.Expect(wrong.pass()).To(MatchError(ContainSubstring(cause)))
	}
}
