package suite_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestTwoRunsAtOncePassAndLeaveNothingBehind(t *testing.T) {
	testdepth.OnlyInFull(t)
	reference := newReference(t, hub.Config{AllowPrivateTargets: true})
	// These look at what all share: the log, the lists, and the operator's names.
	const focus = "hub/(log|lists|subscriptions|names|starts|capability-ownership|resume-after-a-week)/"
	config := suite.Config{Hub: serve(t, reference), Focus: focus}
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() {
			result, err := suite.Run(t.Context(), config)
			if err != nil {
				t.Error(err)
				return
			}
			expectAllPass(t, result)
		})
	}
	runs.Wait()
	expectEmptyLists(t, reference)
}

func expectEmptyLists(t *testing.T, reference http.Handler) {
	t.Helper()
	for _, path := range []string{"/subscriptions", "/keys"} {
		request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+operatorToken)
		if reference.ServeHTTP(answer, request); strings.TrimSpace(answer.Body.String()) != "[]" {
			t.Errorf("left in %s: %s", path, answer.Body)
		}
	}
}

// These get past the preflight by their /info, and then do nothing.
func TestAServerThatDoesNothingPassesNothing(t *testing.T) {
	for name, server := range map[string]http.Handler{"200 {}": answering(200, "{}"), "204": answering(204, ""), "400": answering(400, `{"error":"no","code":"invalid_request"}`)} {
		result := run(t, suite.Config{Hub: serve(t, claiming(server, "core", "economics", "capabilities", "filters", "push")), Parallel: 4})
		if passed := slices.DeleteFunc(withStatus(result, report.Pass), func(id string) bool { return strings.HasPrefix(id, "hub/info/") }); len(passed) > 0 {
			t.Errorf("a server that answers %s passes %v", name, passed)
		}
		if failed := result.Count(report.Fail); failed == 0 || failed > 25 {
			t.Errorf("a server that answers %s has %d failures, where a few should explain the rest", name, failed)
		}
	}
}

func TestOnlyClaimedProfilesAreTested(t *testing.T) {
	result := run(t, suite.Config{Hub: serve(t, claiming(newReference(t, hub.Config{Open: true}), "core"))})
	expectAllPass(t, result)
	for profile, verdict := range result.Profiles {
		if want := map[bool]report.Verdict{true: report.Passed, false: report.NotTested}[profile == spec.Core]; verdict != want {
			t.Errorf("%s is %s, want %s", profile, verdict, want)
		}
	}
	if result.Conformant {
		t.Error("core alone is conformant")
	}
}

func TestAProfileThatIsClaimedAndLackingFails(t *testing.T) {
	t.Parallel()
	open := claiming(newReference(t, hub.Config{Open: true}), "core", "economics", "capabilities")
	result := run(t, suite.Config{Hub: serve(t, open), Profiles: []spec.Profile{spec.Capabilities}, Parallel: 4})
	if result.Profiles[spec.Capabilities] != report.Failed || result.Conformant {
		t.Errorf("capabilities is %s", result.Profiles[spec.Capabilities])
	}
}

func TestASelectedProfileIsTestedInFullThoughUnclaimed(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	keysForAnyone := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path == "/keys" {
			r.Header.Set("Authorization", "Bearer "+operatorToken)
		}
		reference.ServeHTTP(w, r)
	})
	result := run(t, suite.Config{Hub: serve(t, claiming(keysForAnyone, "core", "economics")), Profiles: []spec.Profile{spec.Capabilities}, Focus: "refuses-no-token"})
	if result.Profiles[spec.Capabilities] != report.Failed {
		t.Errorf("a hub that lists its keys to anyone: %+v", result.Checks)
	}
	expectText(t, strings.Join(result.Notes, "\n"), "does not list the profile capabilities")

	result = run(t, suite.Config{Hub: serve(t, claiming(reference, "core")), Profiles: []spec.Profile{spec.Core, spec.Economics}, Focus: "info-format"})
	if c := checkOf(t, result, "hub/info/format"); c.Status != report.Error {
		t.Errorf("with a selected profile that /info leaves out, its check is %s", c.Status)
	}
}

// rewriting changes the body of each answer.
func rewriting(next http.Handler, change func(*http.Request, string) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.Code)
		_, _ = io.WriteString(w, change(r, answer.Body.String()))
	})
}

func TestAViolationIsReportedOnceUnderItsOwnRequirement(t *testing.T) {
	t.Parallel()
	// Only the answer to a skip is wrong, and no check of sub-format skips.
	faulty := serve(t, rewriting(newReference(t, hub.Config{}), func(r *http.Request, body string) string {
		if strings.HasSuffix(r.URL.Path, "/skip") {
			return strings.Replace(body, `"filter":`, `"sieve":`, 1)
		}
		return body
	}))
	result := run(t, suite.Config{Hub: faulty, Focus: "sub-format|dead-letters/(event-stays|skip-one)"})
	if failed := withStatus(result, report.Fail); !slices.Equal(failed, []string{"hub/contract/subscriptions"}) || result.Count(report.Pass) != 2 {
		t.Fatalf("failed: %v, of %+v", failed, result.Checks)
	}
	finding := checkOf(t, result, "hub/contract/subscriptions")
	expectText(t, finding.Message, "missing properties: 'filter'", "seen in hub/dead-letters/skip-one")
	expectText(t, finding.Rerun, "^hub/dead-letters/skip-one$")
	expectText(t, finding.Exchanges[len(finding.Exchanges)-1].URL, "/skip")
}

func TestNoSecretReachesAReport(t *testing.T) {
	t.Parallel()
	const headerSecret = "gateway-secret-value"
	var issued sync.Map
	leaky := serve(t, rewriting(newReference(t, hub.Config{}), func(r *http.Request, body string) string {
		var made struct{ Token string }
		if _ = json.Unmarshal([]byte(body), &made); made.Token != "" {
			issued.Store(made.Token, true)
		}
		if r.Method != http.MethodGet || !strings.HasPrefix(r.URL.Path, "/subscriptions/") {
			return body
		}
		leak := r.Header.Get("Authorization") + r.Header.Get("X-Key")
		issued.Range(func(token, _ any) bool { leak += " " + token.(string); return true })
		return fmt.Sprintf(`{"id":%q}`, strings.Repeat(leak, 50)) // long enough to be cut in the middle of one
	}))
	leaky.Headers = http.Header{"X-Key": {headerSecret}}
	result := run(t, suite.Config{Hub: leaky, Focus: "subscriptions/create|tokens-shown-once|rotation$", Command: "conformance run --start 'hub " + operatorToken + " postgres://me:hunter2@db'"})
	if result.Count(report.Fail) == 0 {
		t.Fatal("nothing failed, so no exchange is in the report")
	}
	text, _ := json.Marshal(result)
	secrets := []string{operatorToken, headerSecret, "hunter2"}
	issued.Range(func(token, _ any) bool { secrets = append(secrets, token.(string)); return true })
	for _, secret := range secrets {
		if strings.Contains(string(text), secret[:min(len(secret), 12)]) {
			t.Errorf("the report holds %q", secret)
		}
	}
}

func TestThrottlingIsWaitedOutAndNeverPasses(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{})
	var refusedAt atomic.Pointer[time.Time]
	throttle := func(retryAfter string, always bool) suite.Hub {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			now := time.Now()
			if strings.HasSuffix(r.URL.Path, "/ack") {
				if always || refusedAt.CompareAndSwap(nil, &now) {
					w.Header().Set("Retry-After", retryAfter)
					answering(429, `{"error":"slow down","code":"rate_limited"}`).ServeHTTP(w, r)
					return
				}
				if early := time.Second - now.Sub(*refusedAt.Load()); early > 0 {
					t.Errorf("the suite came back %v early", early)
				}
			}
			reference.ServeHTTP(w, r)
		}))
	}
	expectAllPass(t, run(t, suite.Config{Hub: throttle("1", false), Focus: "idempotency/stale-ack$"}))
	if c := run(t, suite.Config{Hub: throttle("3600", true), Focus: "idempotency/stale-ack$"}).Checks[0]; c.Status != report.Error {
		t.Errorf("a check that is throttled for good is %s", c.Status)
	}
}

func TestALargeEventThatIsAlwaysRefusedFailsOnlyWhereNothingElseExplainsIt(t *testing.T) {
	t.Parallel()
	const own, ofAProxy = `{"error":"slow down","code":"rate_limited"}`, "<h1>429</h1>"
	for name, c := range map[string]struct {
		testClock        bool
		retryAfter, body string
		want             report.Status
	}{
		"by the hub":            {true, "1", own, report.Fail},
		"by a proxy":            {true, "1", ofAProxy, report.Error},
		"with a long pause":     {true, "3600", own, report.Error},
		"with no clock to move": {false, "1", own, report.Error},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reference := newReference(t, hub.Config{TestClock: c.testClock})
			limited := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.ContentLength < 100_000 {
					reference.ServeHTTP(w, r)
					return
				}
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Retry-After", c.retryAfter)
				answering(429, c.body).ServeHTTP(w, r)
			}))
			got := run(t, suite.Config{Hub: limited, Focus: "events/stated-size$", Slack: 3 * time.Second}).Checks[0]
			if got.Status != c.want {
				t.Errorf("got %s, want %s: %s", got.Status, c.want, got.Message)
			}
		})
	}
}

func TestFillingGivesAPassOnlyWhereTheHubWasFull(t *testing.T) {
	t.Parallel()
	const pass, notApplicable = report.Pass, report.Skip
	for name, c := range map[string]struct {
		fill                      int
		retention                 time.Duration
		everyKind, events, expiry report.Status
	}{
		"never full":      {1, hub.MinRetention, notApplicable, report.Error, notApplicable},
		"full for good":   {16, 0, pass, pass, notApplicable},
		"with room again": {16, hub.MinRetention, pass, pass, pass},
	} {
		config := hub.Config{Store: hub.NewMemoryStore(12 << 20), TestClock: true, Retention: c.retention}
		result := run(t, suite.Config{Hub: serve(t, newReference(t, config)), Focus: "^hub/full/", FillMiB: c.fill})
		for id, want := range map[string]report.Status{
			"turnover": pass, "keeps-every-kind": c.everyKind, "keeps-what-it-took": c.events, "expiry": c.expiry,
		} {
			if got := checkOf(t, result, "hub/full/"+id); got.Status != want {
				t.Errorf("%s: %s is %s, want %s: %s", name, id, got.Status, want, got.Message)
			}
		}
	}
}

func TestRepeatShowsAFlake(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	reference := newReference(t, hub.Config{})
	flaky := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("timeout") == "soon" && asked.Add(1) == 2 {
			r.URL.RawQuery = "timeout=0"
		}
		reference.ServeHTTP(w, r)
	}))
	result := run(t, suite.Config{Hub: flaky, Focus: "bad-timeout|idempotency/stale-ack$", Repeat: 3})
	if c := checkOf(t, result, "hub/mailbox/bad-timeout"); c.Status != report.Fail || !slices.Equal(c.Repeats, []report.Status{report.Pass, report.Fail, report.Pass}) {
		t.Errorf("the flaky check is %s, of %v", c.Status, c.Repeats)
	}
	if c := checkOf(t, result, "hub/cursor-idempotency/stale-ack"); c.Status != report.Pass || c.Repeats != nil {
		t.Errorf("the steady check is %s, of %v", c.Status, c.Repeats)
	}
}

func TestAnInterruptedRepetitionIsNeitherAPassNorAFlake(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	config := suite.Config{Hub: serve(t, newReference(t, hub.Config{})), Focus: "idempotency/stale-ack$", Repeat: 3, Progress: func(int, int, string) { interrupt() }}
	result := runUntil(ctx, t, config)
	if c := result.Checks[0]; c.Status != report.Skip || c.Repeats != nil {
		t.Errorf("the check is %s, of %v", c.Status, c.Repeats)
	}
	expectText(t, strings.Join(result.Notes, "\n"), "round 2 of 3")
}

func TestDurabilityNeedsARealKill(t *testing.T) {
	t.Parallel()
	config := suite.Config{Hub: serve(t, newReference(t, hub.Config{Durable: true})), Profiles: []spec.Profile{spec.Durability}}
	if result := run(t, config); result.Profiles[spec.Durability] != report.Incomplete {
		t.Errorf("with no way to kill the hub, durability is %s", result.Profiles[spec.Durability])
	}
	config.Restart, config.Focus, config.Slack = "true", "durability/parking", 5*time.Second
	c := run(t, config).Checks[0]
	if c.Status != report.Error {
		t.Errorf("with a --restart that kills nothing, the check is %s", c.Status)
	}
	expectText(t, c.Message, "was not killed")
}

func TestAStepAsideThatFindsAFaultSpoilsNoOther(t *testing.T) {
	t.Parallel()
	faulty := serve(t, newFaulty(t, "skip-anywhere"))
	result := run(t, suite.Config{Hub: faulty, Focus: "pending-thousand|ack-delivered-only|skip-not-blocking"})
	for _, c := range result.Checks {
		if (c.Status == report.Pass) != (c.Profile != spec.Economics) {
			t.Errorf("%s, of the profile %s, has the status %s: %s", c.ID, c.Profile, c.Status, c.Message)
		}
	}
}
