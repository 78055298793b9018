package suite_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestTheRequestThatKillsAHubIsBlamedAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	result := run(t, suite.Config{Start: fragileHub(t, "limit=1001"), Focus: "hub/log/", Parallel: 6})

	death := checkOf(t, result, "hub/robustness/keeps-serving")
	if failed := withStatus(result, report.Fail); !slices.Equal(failed, []string{death.ID}) {
		t.Errorf("failed: %v", failed)
	}
	expectText(t, death.Message, "killed the hub", "exit status 7", "last words", "seen in hub/log/bad-limit")
	killer := death.Exchanges[len(death.Exchanges)-1].URL
	expectText(t, killer, "limit=1001")
	if skipped := withStatus(result, report.Skip); !slices.Equal(skipped, []string{"hub/log/bad-limit"}) || result.Count(report.Error) > 0 {
		t.Errorf("the other checks did not all run again: %+v", result.Checks)
	}
}

func TestAStartedHubIsStoppedWithItsChildren(t *testing.T) {
	t.Parallel()
	// The hub is a background child of the shell, and fails a check so that the report has its URL.
	result := run(t, suite.Config{Start: fragileHub(t, "never") + " & wait", Focus: "refuses-no-token", Profiles: []spec.Profile{spec.Capabilities}})
	address, _ := url.Parse(result.Checks[0].Exchanges[0].URL)
	if connection, err := net.Dial("tcp", address.Host); err == nil {
		connection.Close()
		t.Error("the hub still listens")
	}
}

func TestAHubThatFallsSilentIsOneFindingAndHangsNothing(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	var silent atomic.Bool
	release := make(chan struct{})
	defer close(release)
	hanging := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.CompareAndSwap(false, strings.Contains(r.URL.RawQuery, "limit=1001")); silent.Load() {
			<-release
			return
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: hanging, Focus: "bad-limit|robustness", Slack: 3 * time.Second})

	if errors := withStatus(result, report.Error); !slices.Equal(errors, []string{"hub/log/bad-limit"}) || result.Count(report.Skip) != len(result.Checks)-1 {
		t.Fatalf("not one error and the rest skipped: %+v", result.Checks)
	}
	expectText(t, checkOf(t, result, "hub/log/bad-limit").Message, "likeliest cause is GET /events")
	expectText(t, checkOf(t, result, "hub/robustness/not-json").Message, "not run: the hub stopped answering")
}

func TestSilenceOnABodyThatIsTooLargeIsNoPass(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	release := make(chan struct{})
	defer close(release)
	hanging := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 {
			<-release
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: hanging, Focus: "hub/events/too-large", Slack: 3 * time.Second})
	expectText(t, checkOf(t, result, "hub/events/too-large").Message, "no answer within")
}

func TestAHubThatOnlyStallsIsNotConvicted(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	var stalled, recovered atomic.Bool
	slow := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stalled.CompareAndSwap(false, strings.Contains(r.URL.RawQuery, "limit=1001"))
		// It leaves one request of a check unanswered, and the probe that follows.
		if stalled.Load() && !recovered.Load() && (r.URL.Path == "/events" || r.URL.Path == "/info") {
			recovered.Store(r.URL.Path == "/info")
			_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has left
			<-r.Context().Done()
			return
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: slow, Restart: "true", Focus: "hub/log/bad-limit", Slack: 3 * time.Second})
	if len(result.Checks) != 1 || result.Checks[0].Status != report.Error {
		t.Fatalf("not one inconclusive check: %+v", result.Checks)
	}
	expectText(t, result.Checks[0].Message, "stalled", "--slack")
}

func TestAConnectionThatBreaksOnceIsNoVerdict(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	var broken atomic.Bool
	unsteady := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/events" && !broken.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: unsteady, Focus: "hub/contract/statuses"})
	if len(result.Checks) != 1 || result.Checks[0].Status != report.Error {
		t.Fatalf("not one inconclusive check: %+v", result.Checks)
	}
}

// failingAt serves the reference behind a proxy that answers one route in its place.
func failingAt(t *testing.T, route string, status int) suite.Hub {
	reference := newReference(t, hub.Config{})
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, route) {
			http.Error(w, "<h1>No answer</h1>", status)
			return
		}
		reference.ServeHTTP(w, r)
	}))
}

func TestAGatewayErrorIsNoVerdictAndNoPass(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadGateway, http.StatusGatewayTimeout} {
		proxy := failingAt(t, "/ack", status)
		result := run(t, suite.Config{Hub: proxy, Focus: "idempotency/ack$|robustness/not-json$"})
		if len(result.Checks) != 2 || result.Count(report.Error) != 2 {
			t.Errorf("with %d, not two inconclusive checks: %+v", status, result.Checks)
		}
	}
}

func TestAnInterruptedRunReportsAndCleansUp(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	reference := newReference(t, hub.Config{})
	watched := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("timeout") == "55" {
			interrupt()
		}
		reference.ServeHTTP(w, r)
	}))
	result := runUntil(ctx, t, suite.Config{Hub: watched, Focus: "late-event|robustness", Long: true})
	for _, c := range result.Checks {
		if c.Status != report.Skip || c.Message != "not run: the run was interrupted" {
			t.Errorf("%s: %s: %s", c.ID, c.Status, c.Message)
		}
	}
	expectEmptyLists(t, reference)
}

// A check that goes on after a step has found another fault must not go on after a step that got no answer.
func TestAStepAsideThatGetsNoAnswerIsNoPass(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadGateway, http.StatusInsufficientStorage} {
		proxy := failingAt(t, "/skip", status)
		const id = "hub/subscriptions/pending-thousand"
		if c := checkOf(t, run(t, suite.Config{Hub: proxy, Focus: id}), id); c.Status != report.Error {
			t.Errorf("with %d to each skip, the check has the status %s: %s", status, c.Status, c.Message)
		}
	}
}

// hubStuckOn serves a reference that never answers the requests chosen.
func hubStuckOn(t *testing.T, chosen func(path string, body []byte) bool) suite.Hub {
	t.Helper()
	reference := newReference(t, hub.Config{})
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if chosen(r.URL.Path, body) {
			<-t.Context().Done()
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		reference.ServeHTTP(w, r)
	}))
}

func TestARouteThatNeverAnswersFailsAndTheHubIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	stuck := hubStuckOn(t, func(path string, _ []byte) bool { return strings.HasSuffix(path, "/ack") })
	result := run(t, suite.Config{Hub: stuck, Focus: "hub/contract/statuses|robustness/not-utf8", Slack: 3 * time.Second})
	failed := checkOf(t, result, "hub/contract/statuses")
	g.Expect(failed.Status).To(Equal(report.Fail), failed.Message)
	g.Expect(failed.Message).To(ContainSubstring("at a second try"))
	g.Expect(checkOf(t, result, "hub/robustness/not-utf8").Status).To(Equal(report.Pass))
}

func TestAHubThatHangsUpOnEveryReadOfItsLogFails(t *testing.T) {
	t.Parallel()
	for name, lingerS := range map[string]int{"closing": -1, "resetting": 0} {
		reference := newReference(t, hub.Config{})
		hangingUp := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != "/events" {
				reference.ServeHTTP(w, r)
			} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.(*net.TCPConn).SetLinger(lingerS)
				conn.Close()
			}
		}))
		const id = "hub/contract/statuses"
		failed := checkOf(t, run(t, suite.Config{Hub: hangingUp, Focus: id}), id)
		NewWithT(t).Expect(failed.Status).To(Equal(report.Fail), "%s: %s", name, failed.Message)
	}
}

func TestAHubWhoseLogCannotBeReadIsStillTested(t *testing.T) {
	t.Parallel()
	stuck := hubStuckOn(t, func(path string, body []byte) bool { return path == "/events" && len(body) == 0 })
	result := run(t, suite.Config{Hub: stuck, Focus: "hub/contract/statuses", Slack: 3 * time.Second})
	NewWithT(t).Expect(withStatus(result, report.Fail)).To(ConsistOf("hub/contract/statuses"))
}

func TestASearchThatNeverEndsFailsOnlyWhereTheLogIsShort(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]bool{"a new log": false, "a log with earlier events": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			stuck := hubStuckOn(t, func(_ string, body []byte) bool { return bytes.Contains(body, []byte(`"since"`)) })
			if earlier {
				expectAllPass(t, run(t, suite.Config{Hub: stuck, Focus: "hub/events/accepted"}))
			}
			config := suite.Config{Hub: stuck, Focus: "hub/contract/statuses|starts/since-exactly", Slack: 3 * time.Second}
			judged := checkOf(t, run(t, config), "hub/contract/statuses")
			g.Expect(judged.Status == report.Fail).To(Equal(!earlier), judged.Message)
		})
	}
}

func TestAHostileFilterThatIsNeverAnsweredFailsOnlyOnRequest(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	stuck := hubStuckOn(t, func(_ string, body []byte) bool { return bytes.Contains(body, []byte(`(a+)+`)) })
	const id = "hub/robustness/keeps-serving"
	config := suite.Config{Hub: stuck, Focus: id, Slack: 3 * time.Second}
	g.Expect(checkOf(t, run(t, config), id).Status).To(Equal(report.Pass))
	config.Hostile = true
	failed := checkOf(t, run(t, config), id)
	g.Expect(failed.Status).To(Equal(report.Fail))
	g.Expect(failed.Message).To(ContainSubstring("a pattern that backtracks"))
}
