// Package explore looks for faults that no check was written for.
//
// It runs random sequences of requests against a hub and against a small model of the standard, and shrinks a
// disagreement to a short sequence. It also checks concurrent histories for linearizability.
// It works in event types, sources, keys and subscriptions of its own, and deletes what it can.
package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/contract"
	"github.com/wakespec/wakespec/suite/internal/redact"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// The defaults of a Config.
const (
	DefaultDuration = 30 * time.Second
	DefaultShrink   = 30 * time.Second
	DefaultParallel = 4
)

// One trial in historyEvery is a concurrent history.
const historyEvery = 5

// Config says what to explore and for how long. Only Hub is required.
type Config struct {
	Hub suite.Hub
	// Seed gives the first trial, the next number the second, and so on. 0 picks one at random.
	Seed int64
	// Duration is how long new trials begin. The first five always run.
	Duration time.Duration
	// Shrink bounds the time spent on shortening a finding; below 0, none is.
	Shrink time.Duration
	// Parallel is how many trials run at once.
	Parallel int
	// Slack is how long an answer may take.
	Slack time.Duration
	// TestClock moves the hub's test clock, which affects all its clients. Trials then run one at a time.
	TestClock bool
}

// Result says how much was tried, and what was found.
type Result struct {
	Seed int64
	// Profiles are those that the hub claims and the model knows.
	Profiles                       []spec.Profile
	Sequences, Histories, Requests int
	// Finding is nil where the hub and the model always agreed.
	Finding *Finding
}

// Finding is one disagreement between a hub and the model. Its texts hold no token and are safe for a terminal.
type Finding struct {
	// Seed repeats the trial as the first of a run.
	Seed int64
	// Requirement is the one that the answer departs from. An earlier request may be the cause.
	Requirement      string
	Expected, Actual string
	// Concurrent marks a history, which depends on timing.
	Concurrent bool
	// Requests and RequestsBefore count the requests after and before shrinking.
	Requests, RequestsBefore int

	session *session
}

// Run explores until the first finding or the end of the duration. An error means that it could not tell;
// that includes the end of ctx, unless something had been found by then.
func Run(ctx context.Context, config Config) (*Result, error) {
	config.Seed = cmp.Or(config.Seed, 1+rand.Int64N(1<<31))
	config.Duration, config.Shrink = cmp.Or(config.Duration, DefaultDuration), cmp.Or(config.Shrink, DefaultShrink)
	config.Parallel, config.Slack = cmp.Or(config.Parallel, DefaultParallel), cmp.Or(config.Slack, suite.DefaultSlack)
	switch {
	case config.Seed < 0 || config.Seed > 1<<62:
		return nil, fmt.Errorf("--seed is %d; use 1 to 2^62", config.Seed)
	case config.Duration < 0 || config.Slack < 0:
		return nil, errors.New("--duration and --slack have to be above 0")
	case config.Parallel < 1 || config.Parallel > 64:
		return nil, fmt.Errorf("--parallel is %d; use 1 to 64", config.Parallel)
	case config.Hub.URL == "":
		return nil, errors.New("nothing to explore: give a hub")
	}
	x := &explorer{config: config, result: Result{Seed: config.Seed}}
	err := suite.Connect(ctx, config.Hub, func(env check.HubEnv, secrets *redact.Set) (err error) {
		if config.TestClock && !env.TestClock {
			return errors.New("--test-clock needs a hub whose /info says test_clock: true")
		}
		x.env, x.secrets = env, secrets
		if x.contract, err = contract.Load(spec.Embedded()); err != nil {
			return err
		}
		if x.connections, err = transport.New(env); err != nil {
			return err
		}
		defer x.connections.Close()
		return x.explore(ctx)
	})
	switch {
	case x.result.Finding != nil:
		return &x.result, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("interrupted after %d requests, with nothing found so far (seed %d)",
			x.result.Requests, config.Seed)
	case err != nil:
		return nil, err
	}
	return &x.result, nil
}

type explorer struct {
	config      Config
	env         check.HubEnv
	connections *transport.Client
	contract    *contract.Contract
	secrets     *redact.Set

	begun  atomic.Int64
	mu     sync.Mutex
	result Result
}

func (x *explorer) claims(profile spec.Profile) bool { return slices.Contains(x.env.Profiles, profile) }

func (x *explorer) explore(ctx context.Context) error {
	x.result.Profiles = slices.DeleteFunc([]spec.Profile{spec.Core, spec.Economics, spec.Capabilities, spec.Filters},
		func(p spec.Profile) bool { return !x.claims(p) })
	if x.config.TestClock {
		x.config.Parallel = 1
	}
	end := time.Now().Add(x.config.Duration)
	workers, searching := errgroup.WithContext(ctx)
	for range x.config.Parallel {
		workers.Go(func() error { return x.search(searching, end) })
	}
	err := workers.Wait()
	var first *failedTrial
	if !errors.As(err, &first) {
		return err
	}
	shrinking, stop := context.WithTimeout(ctx, x.config.Shrink)
	defer stop()
	found := x.shrink(shrinking, first.trial, first.finding)
	found.Seed, found.RequestsBefore = first.seed, first.finding.Requests
	x.result.Finding = found
	return nil
}

// failedTrial is an error so that it stops the other workers.
type failedTrial struct {
	seed    int64
	trial   trial
	finding *Finding
}

func (f *failedTrial) Error() string { return "a trial failed" }

func (x *explorer) search(ctx context.Context, end time.Time) error {
	for {
		n := x.begun.Add(1) - 1
		if n >= historyEvery && time.Now().After(end) {
			return nil
		}
		seed := x.config.Seed + n
		t := x.generate(seed)
		finding, err := x.try(ctx, t)
		if err != nil {
			return err
		}
		x.mu.Lock()
		if t.concurrent {
			x.result.Histories++
		} else {
			x.result.Sequences++
		}
		x.mu.Unlock()
		if finding != nil {
			return &failedTrial{seed, t, finding}
		}
	}
}

// try runs one trial under new names, and cleans up.
func (x *explorer) try(ctx context.Context, t trial) (*Finding, error) {
	s, cleanUp := x.newSession(ctx)
	err := attempt(func() {
		if t.concurrent {
			runHistory(s, t.steps)
		} else {
			runSequence(s, t.steps)
		}
	})
	cleanUp()
	x.mu.Lock()
	x.result.Requests += len(s.records)
	x.mu.Unlock()
	var d *disagreement
	if !errors.As(err, &d) {
		return nil, err
	}
	// Secrets are learnt only here, since a long run is given many thousands of tokens.
	for _, r := range s.records {
		x.secrets.Learn(r.Exchange)
	}
	return &Finding{Requirement: d.requirement, Expected: s.show(d.expected), Actual: s.show(d.actual),
		Concurrent: t.concurrent, Requests: len(s.records), session: s}, nil
}
