// Package check defines what a check is, and what it can do while it runs.
//
// A check runs as a Ginkgo spec in a worker process, one at a time, so it may use Gomega's
// package-level Expect. A failed assertion breaks the one requirement that the check names.
package check

import (
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
)

// Check is one test of one requirement. Its level and profile are that requirement's.
type Check struct {
	// ID is <role>/<area>/<name>, where the role is "hub" or "target". It never changes.
	ID string
	// Title says what holds when the check passes.
	Title string
	// Requires is the id of the requirement.
	Requires string
	// When states the condition under which the check applies, if it has one.
	// Only such a check may call NotApplicable.
	When string
	// Takes is about how long the check sleeps. The slowest start first, and the time limit grows by it.
	Takes time.Duration
	// Alone keeps other hub checks away, for one that moves the clock, restarts the hub or may crash it.
	Alone bool
	// Long checks run only with --long.
	Long bool
	Run  func(*T)
}

// OfHub reports whether the check tests a hub rather than a wake target.
func (c Check) OfHub() bool { return strings.HasPrefix(c.ID, "hub/") }

// Condition says when the check applies, if a complete run may leave it out.
func (c Check) Condition() string {
	switch {
	case !c.Long:
		return c.When
	case c.When == "":
		return "the run has --long"
	}
	return "the run has --long and " + c.When
}

// Env is what every check of a run is told.
type Env struct {
	Hub HubEnv
	// Targets holds the shell command of each wake target under test.
	Targets map[spec.Profile]string
	// Slack is the one deadline for anything that has to happen eventually.
	Slack time.Duration
	Seed  int64
}

// HubEnv says how to reach the hub, and what it claims.
type HubEnv struct {
	URL     string
	Token   string
	Headers http.Header
	// CACert, ClientCert and ClientKey are PEM.
	CACert, ClientCert, ClientKey []byte

	Profiles      []spec.Profile
	MaxEventBytes int
	MaxWait       time.Duration
	TestClock     bool
	// ReachesCallback is false for a hub that could not or would not call the suite's listener.
	ReachesCallback bool
	// Operations and ErrorCodes come from the OpenAPI document.
	Operations []Operation
	ErrorCodes map[int][]string
	// Soak is what `soak start` left, where the run verifies it.
	Soak *SoakState
}

// Operation is one route of the OpenAPI document.
type Operation struct {
	ID, Method, Path string
	Profile          spec.Profile
	// Allowed names the kinds of token that may call it.
	Allowed []string
	// Example is the document's example of a request body, if it takes one.
	Example []byte
}

// SoakState is the stored record of a subscription that was left to wait.
type SoakState struct {
	Format       int       `json:"format"`
	Hub          string    `json:"hub"`
	Subscription string    `json:"subscription"`
	Token        string    `json:"token,omitempty"`
	Type         string    `json:"type"`
	Started      time.Time `json:"started"`
	// HubStarted is the hub's Date header at the start: a second witness of the time that passes.
	HubStarted time.Time `json:"hub_started,omitzero"`
	// Seqs are the positions of the events, in order.
	Seqs []Cursor `json:"seqs"`
}

// Exchange is one HTTP request and its answer, as they were: secrets are hidden and text is cut later.
type Exchange struct {
	Method        string
	URL           string
	RequestHeader http.Header
	RequestBody   []byte
	// Status is 0 where no answer came, and Err says why.
	Status         int
	ResponseHeader http.Header
	ResponseBody   []byte
	Err            string
	// Sent is from before the request left; Answered from after the whole answer came.
	Sent, Answered time.Time
	// Path is relative to the hub's base URL. Only exchanges that have one are validated against the standard.
	Path string
	// Left says that the request was written to a connection, whatever came of it.
	Left bool
	// Push marks a request from the hub, whose body is validated as a ping.
	Push bool
	// RequestCut marks a request body that was too large to keep whole.
	RequestCut bool
}
