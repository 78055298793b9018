// Package bench measures a hub from outside, alone or side by side with another.
//
// It needs only the routes that every hub has. It adds events that no hub lets it remove,
// so point it at a hub that was started for the purpose.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite"
)

// Settings say what to measure and for how long.
type Settings struct {
	Measure     []string `json:"measure"`      // any of "emit", "ping" and "log"
	Rounds      int      `json:"rounds"`       // turns that each hub gets at each measurement
	RoundS      float64  `json:"round_s"`      // a round starts no request after this many seconds
	Emits       int      `json:"emits"`        // most emits in one round
	Connections int      `json:"connections"`  // that emit at once
	Waiters     []int    `json:"waiters"`      // one ping measurement for each
	Sizes       []int    `json:"sizes"`        // one set of log measurements for each
	FillS       float64  `json:"fill_limit_s"` // most seconds to bring a log to the next size
}

// Defaults are the settings that published figures use.
func Defaults() Settings {
	return Settings{
		Measure: []string{"emit", "ping", "log"},
		Rounds:  5, RoundS: 2, Emits: 20_000, Connections: 32,
		Waiters: []int{1, 1000}, Sizes: []int{10_000, 100_000}, FillS: 900,
	}
}

// Validate names each setting that is out of range.
func (s Settings) Validate() error {
	var errs []error
	within := func(name string, low, high float64, value float64) {
		if !(value >= low && value <= high) {
			errs = append(errs, fmt.Errorf("%s must be from %.10g to %.10g, not %.10g", name, low, high, value))
		}
	}
	within("rounds", 1, 50, float64(s.Rounds))
	within("the seconds of a round", 0.01, 600, s.RoundS)
	within("emits", 1, 1e6, float64(s.Emits))
	within("connections", 1, 1000, float64(s.Connections))
	within("the seconds to fill the log", 0.01, 86400, s.FillS)
	for _, n := range s.Waiters {
		within("waiters", 1, 10_000, float64(n))
	}
	previous := 0
	for _, size := range s.Sizes {
		within("a size", minStep, 1e7, float64(size))
		if previous > 0 && size < previous+minStep {
			errs = append(errs, fmt.Errorf("each size must be at least %d above the one before it, but %d follows %d",
				minStep, size, previous))
		}
		previous = size
	}
	known := Defaults().Measure
	for _, name := range s.Measure {
		if !slices.Contains(known, name) {
			errs = append(errs, fmt.Errorf("there is no measurement %q: choose from %s",
				name, strings.Join(known, ", ")))
		}
	}
	if !s.wants("emit") && (!s.wants("ping") || len(s.Waiters) == 0) && (!s.wants("log") || len(s.Sizes) == 0) {
		errs = append(errs, errors.New("nothing is selected to measure"))
	}
	return errors.Join(errs...)
}

func (s Settings) wants(name string) bool { return slices.Contains(s.Measure, name) }

// Config is one benchmark run.
type Config struct {
	Settings
	Hub      suite.Hub
	Vs       suite.Hub // optional: the hub to compare with
	Baseline string    // optional: the URL of a server of DoNothing, to compare emits with
	Progress io.Writer // optional: gets a line for each step
}

// Run takes the measurements and deletes the subscriptions that it made.
// An error means that it could not start or was interrupted. A measurement
// in which a hub gave a wrong answer has that error in place of a figure.
func Run(ctx context.Context, cfg Config) (*Result, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if cfg.Progress == nil {
		cfg.Progress = io.Discard
	}
	r := &run{Config: cfg, id: strings.ToLower(rand.Text()[:8]), result: newResult(cfg.Settings)}
	err := r.connect(ctx)
	if err == nil {
		r.measure(ctx)
	}
	for _, h := range r.hubs {
		left := h.deleteSubscriptions(ctx)
		if left > 0 {
			r.say("%s did not delete %d subscriptions; they slow it down, so start it afresh before another run",
				h.url, left)
		}
		r.result.Hubs = append(r.result.Hubs, Measured{Role: h.role, URL: h.url, Implementation: h.implementation,
			EventsAdded: h.added.Load(), SubscriptionsLeft: left})
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return r.result, nil
}

type run struct {
	Config
	id     string // keeps this run's event types and ids apart from all others
	hubs   []*hub
	result *Result
}

func (r *run) connect(ctx context.Context) error {
	endpoints := []suite.Hub{r.Hub}
	if r.Vs.URL != "" {
		endpoints = append(endpoints, r.Vs)
	}
	for i, endpoint := range endpoints {
		h, err := newHub([]string{roleHub, roleVs}[i], endpoint, r.id)
		if err != nil {
			return err
		}
		r.hubs = append(r.hubs, h)
		if err := h.probe(ctx); err != nil {
			return fmt.Errorf("cannot measure %s: %w", h.url, err)
		}
	}
	return nil
}

// measure orders the measurements so that each disturbs the next least: the log is measured before
// emits fill it, and pings come last because a hub may be unable to delete their many subscriptions.
func (r *run) measure(ctx context.Context) {
	if r.wants("log") {
		r.measureLog(ctx)
	}
	if r.wants("emit") {
		r.measureEmits(ctx)
	}
	if r.wants("ping") {
		for _, waiters := range slices.Sorted(slices.Values(r.Waiters)) {
			r.measurePings(ctx, waiters)
		}
	}
}

func (r *run) say(format string, args ...any) { fmt.Fprintf(r.Progress, format+"\n", args...) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// A sampler takes one hub's samples for one measurement.
type sampler struct {
	role   string
	sample func() (float64, error)
	err    error // set at the start where the set-up failed
	values []float64
}

// timed is a sampler whose samples are durations.
func timed(h *hub, setUp error, do func() (time.Duration, error)) *sampler {
	return &sampler{role: h.role, err: setUp, sample: func() (float64, error) {
		took, err := do()
		return float64(took) / float64(time.Millisecond), err
	}}
}

// sampleInTurns gives each sampler its rounds in turn, so that a busy moment of the machine hits all alike.
func (r *run) sampleInTurns(ctx context.Context, m Measurement, samplesPerRound int, samplers []*sampler) {
	for round := range r.Rounds {
		for i := range samplers {
			c := samplers[(i+round)%len(samplers)] // nobody always goes first
			deadline := time.Now().Add(seconds(r.RoundS))
			for n := 0; c.err == nil && ctx.Err() == nil && n < samplesPerRound; n++ {
				var value float64
				value, c.err = c.sample()
				c.values = append(c.values, value)
				if !time.Now().Before(deadline) {
					break
				}
			}
		}
	}
	if ctx.Err() == nil {
		r.result.add(m, samplers)
	}
}
