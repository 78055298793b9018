package suite

import (
	"net/http"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/runner"
	"github.com/wakespec/wakespec/suite/report"
)

const (
	// DefaultParallel is the most checks that run at once where a Config does not say.
	DefaultParallel = 64
	DefaultSlack    = runner.DefaultSlack
)

// Config says what to test and how. Give a hub, wake targets, or both; every other member has a default.
type Config struct {
	Hub Hub
	// Start is a shell command that runs the hub in the foreground.
	// Without Hub.URL it has to print "listening on <URL>".
	Start string
	// Restart is a shell command that kills, with SIGKILL, a hub that something else supervises.
	Restart  string
	Callback Callback
	// SoakFile is the state that StartSoak left; the run then verifies it.
	SoakFile string
	// Targets holds the shell command of each wake target, by its profile.
	Targets map[spec.Profile]string
	// Hosted is a receiver that is tested by URL alone, with no hub and no other target.
	Hosted HostedReceiver

	// Profiles defaults to those that the hub claims and those of the targets; durability needs Start or Restart.
	Profiles []spec.Profile
	// Focus is a regular expression. Only checks whose id, or whose requirement's id, it matches are run.
	Focus string
	// Long adds the checks that take up to a minute.
	Long bool
	// Hostile adds requests that are made to take a hub down. One that fails may need a restart.
	Hostile bool
	// FillMiB, above 0, ends the run by filling the hub in several ways, each with up to so much. It stays full.
	FillMiB int

	// Shared runs only the checks that can wake nobody else, and cannot strain the hub or move its clock.
	Shared bool
	// Confirm is called before the first event, if the run may wake other people's subscriptions.
	// Unless it returns true, the run ends there. Without it, the run goes on, and the report has the warning.
	Confirm func(warning string) bool
	// Rate is the most requests a second. With 0 the run slows down by itself, if the hub refuses many.
	Rate float64

	// Parallel is the most checks that run at once. With 0 the run chooses.
	Parallel int
	// Slack is the deadline for anything that has to happen eventually. It costs time only on failure.
	Slack time.Duration
	// Seed 0 picks one at random.
	Seed int64
	// Repeat runs every check this often, and reports those whose results differ.
	Repeat int
	// FailFast leaves the remaining checks unrun after the first failure.
	FailFast bool
	// Spec replaces the embedded standard.
	Spec *spec.Spec
	// SpecVersion defaults to the newest that the hub states or, for targets alone, the oldest that has their profiles.
	SpecVersion string

	// Implementation overrides what the hub says of itself.
	Implementation report.Implementation
	// Command is the command line that reproduces the run, less its secrets, its seed and its focus.
	Command string
	// Progress is called, never twice at once, as each check ends.
	Progress func(done, total int, id string)
}

// Hub says how to reach a hub.
type Hub struct {
	// URL is the base URL. A user and password in it are sent as basic authentication.
	URL string
	// Token is the operator's.
	Token   string
	Headers http.Header
	// CACert, ClientCert and ClientKey are PEM.
	CACert, ClientCert, ClientKey []byte
	// SubscriberKey and EmitterKey are used in place of Token. Such a run claims no conformance.
	SubscriberKey, EmitterKey string
	// TypePrefix is how the types begin that the emitter key allows, if it does not allow all.
	TypePrefix string
}

// HostedReceiver is a receiver with an agent of its own, such as a serverless function.
// It reaches the suite's scripted hub through the Callback.
type HostedReceiver struct {
	// URL is where it takes pushes.
	URL string
	// Key is a secret of 16 to 1024 bytes, from which the receiver's configuration follows.
	// Without one, each run has a new configuration.
	Key string
	// Configure is given that configuration, as NAME=value, before the run waits for the receiver.
	Configure func(variables []string)
	// Wait is how long the receiver has to confirm a challenge: by default Slack with a Key, and else 10 minutes.
	Wait time.Duration
}

// HostedVariables returns, before any run, what a hosted receiver with a Key has to be configured with.
func (c Config) HostedVariables() ([]string, error) { return runner.HostedVariables(c.forRunner()) }

// Callback says how a hub, or a hosted receiver, reaches the suite's listener.
// The zero value is a free port on loopback.
type Callback struct {
	Listen string
	// URL is the listener's address as the hub sees it.
	URL string
	// Cert and Key are PEM, and turn on TLS.
	Cert, Key []byte
}

func (c Config) forRunner() runner.Config {
	return runner.Config{
		Hub: runner.Hub(c.Hub), Start: c.Start, Restart: c.Restart, Callback: callback.Config(c.Callback),
		SoakFile: c.SoakFile, Targets: c.Targets, Profiles: c.Profiles, Focus: c.Focus, Long: c.Long,
		Parallel: c.Parallel, Slack: c.Slack, Seed: c.Seed, Repeat: c.Repeat, FailFast: c.FailFast, Spec: c.Spec,
		Implementation: c.Implementation, Command: c.Command, Progress: c.Progress,
		Shared: c.Shared, Confirm: c.Confirm, Rate: c.Rate, SpecVersion: c.SpecVersion,
		Hosted: runner.Hosted(c.Hosted), Hostile: c.Hostile, FillMiB: c.FillMiB,
	}
}
