package check

import (
	"net/http"
	"time"

	"github.com/wakespec/wakespec/spec"
)

// Env is what every check of a run is told.
type Env struct {
	Hub HubEnv
	// Targets holds the shell command of each wake target under test.
	Targets map[spec.Profile]string
	// Slack is the one deadline for anything that has to happen eventually.
	Slack time.Duration
	Seed  int64
}

// The least that the standard lets a hub offer, which is all that a hub without /info is held to.
const (
	LeastEventBytes = 64 << 10
	LeastMaxWait    = 5 * time.Second
)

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
	// ReachesLoopback says that the hub called a free port on loopback, and so can call the suite's others there.
	ReachesLoopback bool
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
