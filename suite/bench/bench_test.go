package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
	reference "github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
)

const testToken = "operator-token-of-the-test-hub"

// An interceptor answers in the hub's place and returns true, or lets the request pass.
type interceptor func(http.ResponseWriter, *http.Request) bool

// startHub serves the reference hub under a path prefix, and returns it with a client that bypasses the interceptor.
func startHub(t *testing.T, config reference.Config, intercept interceptor) (suite.Hub, *client.Client) {
	h, err := reference.New(config)
	NewWithT(t).Expect(err).To(Succeed())
	direct := httptest.NewServer(h)
	front := httptest.NewServer(http.StripPrefix("/wake", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			h.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(func() { h.Close(); front.Close(); direct.Close() })
	operator, _ := client.New(direct.URL, config.OperatorToken)
	return suite.Hub{URL: front.URL + "/wake/", Token: config.OperatorToken}, operator
}

func small(measure ...string) Settings {
	return Settings{Measure: measure, Rounds: 2, RoundS: 0.01, Emits: 40, Connections: 4, Waiters: []int{5, 1}, Sizes: []int{500}, FillS: 600}
}

// bare leaves a hub only what the oldest one has: no /info, no subscription read, no delete, no limit.
func bare(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Path == "/info" || r.Method == http.MethodDelete || strings.HasPrefix(r.URL.Path, "/subscriptions/") && strings.HasSuffix(r.URL.Path, "/events") {
		http.NotFound(w, r)
		return true
	}
	if r.URL.Path == "/subscriptions" { // nor does it park
		body, _ := io.ReadAll(r.Body)
		patched := strings.Replace(string(body), "{", `{"budget":null,"park_after":1000000,`, 1)
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(patched)), int64(len(patched))
	}
	r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=", "ignored=", 1)
	return false
}

func TestTwoHubsAndTheBaselineSideBySide(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var emits atomic.Int64
	full, operator := startHub(t, reference.Config{OperatorToken: testToken}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && r.URL.Path == "/events" && r.ContentLength == eventBytes {
			emits.Add(1)
		}
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=100", "limit=30", 1) // a short page
		return false
	})
	old, _ := startHub(t, reference.Config{Open: true}, bare)
	baseline := httptest.NewServer(http.HandlerFunc(DoNothing))
	defer baseline.Close()
	settings := small("emit", "ping", "log")
	settings.Sizes = []int{500, 1000}

	result, err := Run(t.Context(), Config{Settings: settings, Hub: full, Vs: old, Baseline: baseline.URL})
	g.Expect(err).To(Succeed())
	g.Expect(result.Err()).To(Succeed())
	g.Expect(result.Measurements).To(HaveLen(2*len((&growingLog{hub: &hub{}}).operations(t.Context())) + 3))
	for _, m := range result.Measurements {
		g.Expect(m.Figures).To(HaveEach(HaveField("Median", BeNumerically(">", 0))), m.title())
		g.Expect(m.Figures[1].HubSpeedup).To(BeNumerically(">", 0), m.title())
		g.Expect(m.Figures[0].Growth > 0).To(Equal(m.Events == 1000), m.title())
		g.Expect(len(m.Figures) == 3).To(Equal(m.Name == "emit"), m.title())
	}
	g.Expect(result.Hubs[0].EventsAdded).To(Equal(emits.Load()))
	g.Expect(operator.Subscriptions(t.Context())).To(BeEmpty())
	g.Expect(result.Hubs[0].SubscriptionsLeft).To(BeZero())
	g.Expect(result.Hubs[1].SubscriptionsLeft).To(Equal(1 + 2*4 + 1 + 5))
}

func TestTheLogHasTheStatedSizeAndItsRareEventsAreSpread(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	endpoint, operator := startHub(t, reference.Config{OperatorToken: testToken}, nil)
	settings := small("log")
	settings.Sizes = []int{900}
	_, err := Run(t.Context(), Config{Settings: settings, Hub: endpoint})
	g.Expect(err).To(Succeed())
	page, err := operator.Events(t.Context(), client.Query{Limit: 1000})
	g.Expect(err).To(Succeed())
	g.Expect(page.Events).To(HaveLen(900))
	for i, event := range page.Events {
		g.Expect(strings.Contains(event.Type, "rare")).To(Equal(i >= 100 && i < 800 && (i-99)%7 == 0), "event %d", i)
	}
}

func TestAWrongAnswerIsNeverAFigure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		measure, voided, route string
		status                 int
		body, cause            string
	}{
		{"emit", "emit", "POST /events?", 429, "slow down, " + testToken, "429 slow down, [redacted]"},
		{"emit", "emit", "POST /events?", 200, `{"seq":1}`, "wanted status 201"},
		{"emit", "emit", "POST /events?", 201, "\x1b[2J", `got 201 \x1b[2J`},
		{"ping", "ping", "POST /events?", 507, "", "got 507"},
		{"ping", "ping", "/wait?timeout=55", 204, "", "wanted a ping"},
		{"ping", "ping", "/wait?", 200, `{"pending":1}`, "wanted status 204"},
		{"log", "read", "/events?after", 200, `{"events":[],"cursor":"1"}`, "read only 0 of the 100"},
		{"log", "wait", "/wait?", 204, "", "wanted a ping"},
		{"log", "ack", "/ack?", 200, `{"cursor":0}`, "a cursor that has moved"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			endpoint, operator := startHub(t, reference.Config{OperatorToken: testToken}, func(w http.ResponseWriter, r *http.Request) bool {
				if !strings.Contains(r.Method+" "+r.URL.Path+"?"+r.URL.RawQuery, c.route) {
					return false
				}
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
				return true
			})
			result, err := Run(t.Context(), Config{Settings: small(c.measure), Hub: endpoint})
			g.Expect(err).To(Succeed())
			g.Expect(result.Err()).To(MatchError(ContainSubstring(c.cause)))
			g.Expect(result.Measurements).To(ContainElement(And(HaveField("Name", c.voided),
				HaveField("Figures", ConsistOf(And(HaveField("Median", 0.0), HaveField("Error", Not(BeEmpty()))))))))
			g.Expect(json.Marshal(result)).NotTo(ContainSubstring(testToken))
			g.Expect(operator.Subscriptions(t.Context())).To(BeEmpty())
		})
	}
}

func TestAnInterruptCleansUp(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	endpoint, operator := startHub(t, reference.Config{OperatorToken: testToken}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.RawQuery == "timeout=0" {
			cancel()
		}
		return false
	})
	_, err := Run(ctx, Config{Settings: small("ping"), Hub: endpoint})
	g.Expect(err).To(MatchError(context.Canceled))
	g.Expect(operator.Subscriptions(t.Context())).To(BeEmpty())
}

func TestRatiosSayHowMuchFasterTheHubIs(t *testing.T) {
	g := NewWithT(t)
	result := newResult(small())
	add := func(m Measurement, hub, vs []float64) {
		result.add(m, []*sampler{{role: roleHub, values: hub}, {role: roleVs, values: vs}})
	}
	add(Measurement{Name: "emit", Unit: perSecond}, []float64{90000, 10, 30000}, []float64{10000})
	add(Measurement{Name: "ack", Events: 500, Unit: inMilliseconds}, []float64{0.25, 0.75}, []float64{2})
	add(Measurement{Name: "ack", Events: 5000, Unit: inMilliseconds}, []float64{1}, []float64{0.5})
	var table strings.Builder
	g.Expect(result.WriteTable(&table)).To(Succeed())
	g.Expect(strings.Join(strings.Fields(table.String()), " ")).To(HaveSuffix(
		"emit hub 30000 /s 10.0 to 90000 3 vs 10000 /s 10000 to 10000 1 hub is 3.00x as fast " +
			"ack at 500 events hub 0.500 ms 0.250 to 0.750 2 vs 2.00 ms 2.00 to 2.00 1 hub is 4.00x as fast " +
			"ack at 5000 events hub 1.00 ms 1.00 to 1.00 1 2.00x the cost at 500 vs 0.500 ms 0.500 to 0.500 1 0.250x the cost at 500; hub is 0.500x as fast"))
}

func TestARunDoesNotStartWithBadSettingsOrARefusedToken(t *testing.T) {
	endpoint, _ := startHub(t, reference.Config{OperatorToken: testToken}, nil)
	for cause, change := range map[string]func(*Config){
		`no measurement "emits"`: func(c *Config) { c.Measure = []string{"emits"} },
		"nothing is selected":    func(c *Config) { c.Measure = nil },
		"rounds must be":         func(c *Config) { c.Rounds = 0 },
		"600 follows 500":        func(c *Config) { c.Sizes = []int{500, 600} },
		"the vs URL":             func(c *Config) { c.Vs.URL = "nowhere" },
		"got 401":                func(c *Config) { c.Hub.Token = "wrong" },
	} {
		config := Config{Settings: small("emit"), Hub: endpoint}
		change(&config)
		_, err := Run(t.Context(), config)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}
