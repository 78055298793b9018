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
	// Hosted is set where the receiver is reached by URL alone.
	Hosted *HostedEnv
	// Slack is the one deadline for anything that has to happen eventually.
	Slack time.Duration
	Seed  int64
	// Run is in the names of all that the run makes.
	Run       string
	Allowance Allowance
}

// Allowance is a check's share of what the hub, its proxy and this machine can take.
type Allowance struct {
	// Paced says that each request has to wait for its turn.
	Paced bool
	// ExtraTime is what that, or much work for the hub, may add to the check.
	ExtraTime time.Duration
	// Connections is how many requests it should have open at once, or 0 for any number.
	Connections int
	// Bytes bounds the answers that it reads and keeps, or is 0.
	Bytes int64
	// Alone says that no other check of the hub is running, so the share cannot grow.
	Alone bool
}

// The least that the standard lets a hub offer, which is all that a hub without /info is held to.
const (
	LeastEventBytes = 64 << 10
	LeastMaxWait    = 5 * time.Second
)

// HubEnv says how to reach the hub, and what it claims.
type HubEnv struct {
	URL string
	// Token is the operator's or, where there are Keys, the subscriber key.
	Token   string
	Headers http.Header
	// CACert, ClientCert and ClientKey are PEM.
	CACert, ClientCert, ClientKey []byte

	// Versions are those of the standard up to the one under test.
	Versions      []string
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
	// Keys is set where the run lacks the operator's token.
	Keys *Keys
	// Spared are other people's subscriptions, which no event may wake.
	Spared []Neighbour
	// Shared says that the hub's clock is not to be moved.
	Shared bool
	// Hostile says that the hub may be sent what could keep it busy for ever.
	Hostile bool
	// FillMiB is how much each way of filling the hub may send, or 0.
	FillMiB int
}

// Keys is what a run knows of the emitter key and the subscriber key that it was given.
type Keys struct {
	Emitter string
	// Prefix begins each of the run's names, so that both keys allow it as a type.
	Prefix string
	// NamesAreSources says that they allow it as a source too. Otherwise the source is left to the emitter key.
	NamesAreSources bool
	// Source is the emitter key's.
	Source string
	// Narrowed says that the subscriber key allows only some types or sources.
	Narrowed bool
}

// Neighbour is a subscription that the suite did not make, and the lists of its filter.
type Neighbour struct {
	ID                       string
	Types, Sources, Subjects []string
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
