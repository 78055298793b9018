// Package suite tests a hub or a wake target against the wake standard, as a black box.
//
// Checks run in copies of the calling program, so main, or TestMain, has to call RunWorkerIfAsked first.
package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/contract"
	"github.com/wakespec/wakespec/suite/internal/redact"
	"github.com/wakespec/wakespec/suite/internal/worker"
	"github.com/wakespec/wakespec/suite/report"
	"github.com/wakespec/wakespec/suite/target"
)

// hooked shows that a copy of this program will act as a worker, and not start a run of its own without end.
var hooked atomic.Bool

// RunWorkerIfAsked returns at once, unless Run started this process to do a part of its work: then it does that and exits.
func RunWorkerIfAsked() {
	target.RunProbeIfAsked()
	if worker.Asked() {
		worker.Serve(allChecks())
		os.Exit(0)
	}
	hooked.Store(true)
}

// Run tests what the configuration names. An error is one diagnosis of why nothing could be tested.
// If ctx ends after the checks have begun, the report marks the rest as not run.
func Run(ctx context.Context, config Config) (*report.Report, error) {
	if !hooked.Load() {
		return nil, errors.New("call suite.RunWorkerIfAsked first in main or TestMain")
	}
	config, err := config.settled()
	if err != nil {
		return nil, err
	}
	r := &run{Config: config, catalog: catalog(config.Spec), started: time.Now(), slots: make(chan struct{}, config.Parallel)}
	defer r.close()
	if err := r.prepare(ctx); err != nil {
		return nil, errors.New(r.secrets.Text(err.Error()))
	}
	var rounds [][]report.Check
	for len(rounds) < r.Repeat {
		// A round that is cut short marks its checks as not run, so an unfinished repetition never passes.
		rd := r.round(ctx)
		if rounds = append(rounds, r.findings(rd)); rd.cut {
			break
		}
	}
	if ctx.Err() != nil {
		r.note("The run was interrupted.")
	}
	if len(rounds) < r.Repeat {
		r.note(fmt.Sprintf("The run ended in round %d of %d.", len(rounds), r.Repeat))
	}
	return r.report(r.merge(rounds)), nil
}

// run is the state of one call of Run.
type run struct {
	Config
	started  time.Time
	catalog  []planned
	profiles []spec.Profile
	plan     []planned
	// unclaimed profiles were selected although /info does not list them.
	unclaimed []spec.Profile
	// barred says why the checks of a profile cannot run.
	barred map[spec.Profile]string

	contract *contract.Contract
	hub      *hubUnderTest
	callback *callback.Server
	workers  worker.Pool
	slots    chan struct{}
	secrets  redact.Set

	mu    sync.Mutex
	done  int
	notes []string
}

// prepare does everything that can show, before any check, that the run is pointless.
func (r *run) prepare(ctx context.Context) error {
	focused, err := focusOn(r.catalog, r.Focus)
	if err = cmp.Or(err, r.checkProfiles()); err != nil {
		return err
	}
	var claimed []spec.Profile
	if r.hasHub() && (len(r.Profiles) == 0 || slices.ContainsFunc(r.Profiles, func(p spec.Profile) bool { return !p.Target() })) {
		if err := r.prepareHub(ctx); err != nil {
			return err
		}
		r.assumeSelected()
		claimed = r.hub.env.Profiles
	}
	r.profiles = r.selectProfiles(claimed)
	r.plan = slices.DeleteFunc(focused, func(c planned) bool { return !slices.Contains(r.profiles, c.requirement.Profile) })
	if len(r.plan) == 0 {
		return fmt.Errorf("--focus %q matches no check of the profiles %v", r.Focus, r.profiles)
	}

	r.barred = map[spec.Profile]string{}
	if r.Start == "" && r.Restart == "" {
		if r.plans(spec.Durability) {
			r.bar(spec.Durability, "the suite cannot kill this hub", "Give --start CMD or --restart CMD.")
		} else if slices.Contains(claimed, spec.Durability) && r.Focus == "" && len(r.Profiles) == 0 {
			r.note("The hub claims durability, which is tested only with --start CMD or --restart CMD.")
		}
	}
	if r.hub == nil {
		return nil
	}
	if r.callback, err = callback.Listen(callback.Config(r.Callback)); err != nil {
		return err
	}
	if slices.Contains(claimed, spec.Push) {
		r.tryCallback(ctx)
	}
	return nil
}

func (r *run) prepareHub(ctx context.Context) (err error) {
	if r.contract, err = contract.Load(r.Spec); err != nil {
		return err
	}
	if r.hub, err = newHubUnderTest(r.Config, &r.secrets); err != nil {
		return err
	}
	r.hub.env.Operations, r.hub.env.ErrorCodes = r.contract.Operations(), r.contract.ErrorCodes()
	if r.SoakFile != "" {
		if r.hub.env.Soak, err = readSoak(r.SoakFile); err != nil {
			return err
		}
		r.secrets.Add(r.hub.env.Soak.Token)
	}
	if r.Start != "" {
		if err := r.hub.launch(ctx); err != nil {
			return err
		}
	}
	return r.hub.preflight(ctx)
}

// assumeSelected holds the hub to each selected profile as if it claimed it. Checks go by the claims, and
// would otherwise leave out that profile's routes, and pass.
func (r *run) assumeSelected() {
	for _, profile := range r.Profiles {
		if !profile.Target() && !slices.Contains(r.hub.env.Profiles, profile) {
			r.hub.env.Profiles, r.unclaimed = append(r.hub.env.Profiles, profile), append(r.unclaimed, profile)
			r.note(fmt.Sprintf("GET /info does not list the profile %s, as info-required demands of a hub that offers it. It was tested as if it were listed.", profile))
		}
	}
}

func (r *run) plans(profile spec.Profile) bool {
	return slices.ContainsFunc(r.plan, func(c planned) bool { return c.requirement.Profile == profile })
}

// bar leaves a profile incomplete, and gives the remedy once.
func (r *run) bar(profile spec.Profile, reason, remedy string) {
	r.barred[profile] = reason
	r.note(fmt.Sprintf("The profile %s was not run: %s. %s", profile, reason, remedy))
}

func (r *run) note(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *run) close() {
	r.workers.Close()
	if r.callback != nil {
		r.callback.Close()
	}
	if r.hub != nil {
		r.hub.stop()
	}
}

func (r *run) report(checks []report.Check) *report.Report {
	result := &report.Report{
		Format:       report.Format,
		Spec:         report.SpecIdentity{Version: r.Spec.Version, Digest: r.Spec.Digest()},
		SuiteVersion: version.Release,
		Date:         r.started.UTC().Truncate(time.Second),
		DurationS:    seconds(time.Since(r.started)),
		Settings: report.Settings{Profiles: r.profiles, Focus: r.Focus, Seed: r.Seed, SlackS: r.Slack.Seconds(),
			Parallel: r.Parallel, Long: r.Long, Repeat: r.Repeat},
		Command: r.command(r.Focus),
		Checks:  checks,
	}
	var said report.Implementation
	if r.hub != nil {
		said = r.hub.implementation
	}
	result.Implementation.Name = r.secrets.Text(cmp.Or(r.Implementation.Name, said.Name, "unknown"))
	result.Implementation.Version = r.secrets.Text(cmp.Or(r.Implementation.Version, said.Version, "unknown"))
	for _, note := range r.notes {
		result.Notes = append(result.Notes, r.secrets.Text(note))
	}
	for _, requirement := range r.Spec.Requirements {
		if slices.Contains(r.profiles, requirement.Profile) || slices.ContainsFunc(checks, func(c report.Check) bool { return c.Profile == requirement.Profile }) {
			result.Requirements = append(result.Requirements, requirement)
		}
	}
	result.Conclude()
	return result
}

// command is the command line that repeats this run, with another focus.
func (r *run) command(focus string) string {
	line := fmt.Sprintf("%s --seed %d", r.secrets.Text(cmp.Or(r.Command, "conformance run")), r.Seed)
	if focus != "" {
		line += " --focus " + textsafe.ShellWord(focus)
	}
	return line
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
