package suite_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// ask sends the operator's request straight to a hub.
func ask(t *testing.T, h http.Handler, method, path, body string) gjson.Result {
	t.Helper()
	request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+operatorToken)
	h.ServeHTTP(answer, request)
	NewWithT(t).Expect(answer.Code).To(BeNumerically("<", 300), answer.Body.String())
	return gjson.Parse(answer.Body.String())
}

func idsAt(t *testing.T, h http.Handler, path string) (ids []string) {
	for _, id := range ask(t, h, "GET", path, "").Get("#.id").Array() {
		ids = append(ids, id.Str)
	}
	return ids
}

func subscribe(t *testing.T, h http.Handler, filter string) string {
	return ask(t, h, "POST", "/subscriptions", `{"filter":`+filter+`}`).Get("id").Str
}

func TestANeighbourThatWouldBeWokenIsNamedBeforeTheFirstEvent(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	reference := newReference(t, hub.Config{})
	all, other := subscribe(t, reference, `{}`), subscribe(t, reference, `{"types":["task.*"]}`)
	var warned string
	config := suite.Config{Hub: serve(t, reference), Focus: "hub/contract/json"}
	config.Confirm = func(warning string) bool { warned = warning; return false }
	_, err := suite.Run(t.Context(), config)
	g.Expect(err).To(MatchError("stopped before the first event"))
	g.Expect(warned).To(And(ContainSubstring(all), Not(ContainSubstring(other))))
	g.Expect(ask(t, reference, "GET", "/events", "").Get("events.#").Int()).To(BeZero())

	config.Confirm = nil
	g.Expect(run(t, config).Notes).To(ConsistOf(warned))
}

func TestASharedRunEmitsNothingBesideANeighbourWithNoFilter(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	reference := newReference(t, hub.Config{TestClock: true, AllowPrivateTargets: true})
	subscribe(t, reference, `{}`)
	result := run(t, suite.Config{Hub: serve(t, reference), Shared: true})
	g.Expect(ask(t, reference, "GET", "/events", "").Get("events.#").Int()).To(BeZero())
	g.Expect(result.Profiles[spec.Core]).To(Equal(report.Incomplete))
	g.Expect(result.Count(report.Fail) + result.Count(report.Error)).To(BeZero())
}

func TestASharedRunSparesOrdinaryNeighboursAndTheClock(t *testing.T) {
	testdepth.OnlyInFull(t)
	g := NewWithT(t)
	reference := newReference(t, hub.Config{TestClock: true, AllowPrivateTargets: true})
	for _, filter := range []string{`{"sources":["wake"]}`, `{"subjects":["eu/*","s"]}`, `{"types":["x*"]}`} {
		subscribe(t, reference, filter)
	}
	var moved atomic.Bool
	watched := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		moved.CompareAndSwap(false, r.URL.Path == "/_test/clock")
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: watched, Shared: true})
	g.Expect(ask(t, reference, "GET", "/subscriptions", "").Get("#.pending").Raw).To(Equal("[0,0,0]"))
	g.Expect(moved.Load()).To(BeFalse())
	g.Expect(result.Count(report.Pass)).To(BeNumerically(">", len(result.Checks)/2))
	g.Expect(result.Count(report.Fail) + result.Count(report.Error)).To(BeZero())
}

func withKeys(t *testing.T, h http.Handler, subscriber, emitter string) suite.Hub {
	return suite.Hub{URL: serve(t, h).URL,
		SubscriberKey: ask(t, h, "POST", "/keys", `{"role":"subscriber"`+subscriber+`}`).Get("token").Str,
		EmitterKey:    ask(t, h, "POST", "/keys", `{"role":"emitter","source":"ci"`+emitter+`}`).Get("token").Str}
}

func TestNarrowKeysRunWhatTheyAllowAndClaimNothing(t *testing.T) {
	testdepth.OnlyInFull(t)
	g := NewWithT(t)
	reference := newReference(t, hub.Config{TestClock: true, AllowPrivateTargets: true})
	keys := withKeys(t, reference, `,"types":["t.*"],"sources":["ci"]`, `,"types":["t.*"]`)
	result := run(t, suite.Config{Hub: keys})
	g.Expect(result.Count(report.Pass)).To(BeNumerically(">=", 100))
	g.Expect(result.Profiles).NotTo(ContainElement(report.Passed))
	g.Expect(result.Summary()).To(ContainSubstring("without the operator's token"))
	gate := report.Baseline{}.Judge(result, nil)
	g.Expect(gate.Failed).To(BeEmpty())
	g.Expect(gate.Inconclusive).To(BeEmpty())
	g.Expect(gate.Complete()).To(BeTrue())
	g.Expect(idsAt(t, reference, "/subscriptions")).To(BeEmpty())
}

func TestNarrowKeysFindAFaultAndShowWhichWasUsed(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	keys := withKeys(t, newFaulty(t, "stale-ack-rewinds"), "", "")
	result := run(t, suite.Config{Hub: keys, Focus: "idempotency/stale-ack$"})
	g.Expect(withStatus(result, report.Fail)).NotTo(BeEmpty())
	stored, _ := result.JSON()
	g.Expect(string(stored)).To(And(ContainSubstring("Bearer [the subscriber key]"),
		Not(ContainSubstring(keys.SubscriberKey)), Not(ContainSubstring(keys.EmitterKey))))
}

func TestNarrowKeysExcuseNoRefusalOfWhatTheyAllow(t *testing.T) {
	t.Parallel()
	keys := withKeys(t, newFaulty(t, "subscriber-cannot-list"), `,"types":["t.*"]`, "")
	result := run(t, suite.Config{Hub: keys, Focus: "hub/subscriptions/list$"})
	NewWithT(t).Expect(result.Count(report.Fail)).To(Equal(1))
}

func TestARunThatCannotSeeItsNeighboursSaysSo(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	unlisted := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path == "/subscriptions" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		reference.ServeHTTP(w, r)
	}))
	for _, config := range []suite.Config{{Hub: unlisted}, {Hub: withKeys(t, reference, "", ""), Shared: true}} {
		config.Confirm = func(string) bool { return false }
		_, err := suite.Run(t.Context(), config)
		NewWithT(t).Expect(err).To(MatchError("stopped before the first event"))
	}
}

func TestKeysThatDoNotGoTogetherAreOneDiagnosis(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	for advice, keys := range map[string]suite.Hub{
		"--type-prefix":         withKeys(t, reference, "", `,"types":["t.*"]`),
		"allow the same source": withKeys(t, reference, `,"sources":["other"]`, ""),
	} {
		_, err := suite.Run(t.Context(), suite.Config{Hub: keys})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(advice)))
	}
}

func TestWhatARunCannotRemoveIsListedAndCleanRemovesOnlyThat(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	reference := newReference(t, hub.Config{})
	direct := serve(t, reference)
	g.Expect(suite.StartSoak(t.Context(), direct, filepath.Join(t.TempDir(), "soak.json"))).To(Succeed())
	subscribe(t, reference, `{"types":["wakespec.production"]}`)
	subscribe(t, reference, `{"types":["wakespec.runtimeexceptions"]}`)
	ask(t, reference, "POST", "/keys", `{"role":"subscriber"}`)
	theirs := append(idsAt(t, reference, "/subscriptions"), idsAt(t, reference, "/keys")...)
	subscribe(t, reference, `{"types":["wakespec.ab3defgh2j.x"]}`) // as suite 0.1.0 named them

	keeping := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: keeping, Focus: "allows-owner|no-filter|wakes-by-content"})
	g.Expect(result.Notes).To(ContainElement(MatchRegexp("could not be removed.*/keys/.*/subscriptions/")))

	found, err := suite.Clean(context.Background(), direct, true)
	g.Expect(found, err).NotTo(BeEmpty())
	g.Expect(suite.Clean(t.Context(), direct, false)).To(Equal(found))
	g.Expect(append(idsAt(t, reference, "/subscriptions"), idsAt(t, reference, "/keys")...)).To(ConsistOf(theirs))
}
