// Package runner carries out a run: it prepares the hub, hands the checks to workers, and turns their outcomes into
// a report. It knows the checks only from the catalog.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/contract"
	"github.com/wakespec/wakespec/suite/internal/redact"
	"github.com/wakespec/wakespec/suite/internal/worker"
	"github.com/wakespec/wakespec/suite/report"
)

// Run is suite.Run.
func Run(ctx context.Context, config Config) (*report.Report, error) {
	r, err := begin(ctx, config)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var rounds [][]report.Check
	for len(rounds) < r.Repeat {
		// A round that is cut short marks its checks as not run, so an unfinished repetition never passes.
		rd := r.round(ctx)
		rounds = append(rounds, r.findings(rd))
		if rd.cut {
			break
		}
	}
	r.removeLeftovers(ctx)
	if perSecond := r.pacer.rate(); perSecond > 0 && r.Rate == 0 {
		r.note("The hub, or a proxy, turned requests away with 429 or 503, so the run slowed down, "+
			"to about %.0f requests a second on few connections. --rate N sets the pace.", perSecond)
	}
	if ctx.Err() != nil {
		r.note("The run was interrupted.")
	}
	if len(rounds) < r.Repeat {
		r.note("The run ended in round %d of %d.", len(rounds), r.Repeat)
	}
	return r.report(r.merge(rounds)), nil
}

// run is the state of one call of Run.
type run struct {
	Config
	// id is in the names of all that the run makes.
	id      string
	started time.Time
	// wholeSpec has every version, and Spec only what the one under test has.
	wholeSpec *spec.Spec
	catalog   []planned
	profiles  []spec.Profile
	plan      []planned
	// unclaimed profiles were selected although /info does not list them.
	unclaimed []spec.Profile
	// barred says why the checks of a profile cannot run.
	barred map[spec.Profile]string

	contract *contract.Contract
	hub      *hubUnderTest
	hosted   *check.HostedEnv
	callback *callback.Server
	workers  worker.Pool
	room     room
	pacer    *pacer
	slots    chan struct{}
	secrets  redact.Set

	// cutShort says that a check was stopped, and so may not have cleaned up.
	cutShort atomic.Bool

	mu sync.Mutex
	// left has the paths of what checks could not delete.
	left  []string
	done  int
	notes []string
}

// begin returns a run that is ready for its first check. The caller closes it.
func begin(ctx context.Context, config Config) (*run, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	r := &run{Config: config, catalog: withRequirements(config.Spec), started: time.Now()}
	r.id, r.room, r.pacer = check.NewRun(), config.room(machineLimits()), newPacer(config.Rate)
	r.Parallel = cmp.Or(r.Parallel, r.room.hub+r.room.targets)
	r.slots = make(chan struct{}, r.Parallel)
	if err := r.prepare(ctx); err != nil {
		r.close()
		return nil, errors.New(r.secrets.Text(err.Error()))
	}
	return r, nil
}

// prepare does everything that can show, before any check, that the run is pointless.
func (r *run) prepare(ctx context.Context) error {
	_, err := focusOn(r.catalog, r.Focus)
	if err = cmp.Or(err, r.checkProfiles()); err != nil {
		return err
	}
	ofHub := func(p spec.Profile) bool { return !p.Target() }
	if r.hasHub() && (len(r.Profiles) == 0 || slices.ContainsFunc(r.Profiles, ofHub)) {
		if err := r.prepareHub(ctx); err != nil {
			return err
		}
	}
	if err := r.settleVersion(); err != nil {
		return err
	}
	var claimed []spec.Profile
	if r.hub != nil {
		r.assumeSelected()
		claimed = r.hub.env.Profiles
	}
	r.profiles = r.selectProfiles(claimed)
	focused, _ := focusOn(r.catalog, r.Focus) // the pattern is good, but may match only checks of a later version
	r.plan = slices.DeleteFunc(focused, func(c planned) bool {
		return !slices.Contains(r.profiles, c.requirement.Profile)
	})
	if len(r.plan) == 0 {
		return fmt.Errorf("--focus %q matches no check of the profiles %v in version %s",
			r.Focus, r.profiles, r.Spec.Version)
	}

	r.barred = map[spec.Profile]string{}
	if r.Start == "" && r.Restart == "" {
		if r.plans(spec.Durability) {
			r.bar(spec.Durability, "the suite cannot kill this hub", "Give --start CMD or --restart CMD.")
		} else if slices.Contains(claimed, spec.Durability) && r.Focus == "" && len(r.Profiles) == 0 {
			r.note("The hub claims durability, which is tested only with --start CMD or --restart CMD.")
		}
	}
	if r.Hosted.URL != "" {
		return r.meetHosted(ctx)
	}
	if r.hub == nil {
		return nil
	}
	if err := r.meetHub(ctx); err != nil {
		return err
	}
	if r.callback, err = callback.Listen(r.Callback); err != nil {
		return err
	}
	if slices.Contains(claimed, spec.Push) {
		r.tryCallback(ctx)
		r.hub.env.ReachesLoopback = r.hub.env.ReachesCallback && r.Callback.Listen == "" && r.Callback.Cert == nil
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
	r.hub.env.ErrorCodes = r.contract.ErrorCodes()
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

// meetHub learns what the run may do on the hub.
func (r *run) meetHub(ctx context.Context) error {
	r.hub.env.Shared, r.hub.env.Hostile, r.hub.env.FillMiB = r.Shared, r.Hostile, r.FillMiB
	if r.Hostile {
		r.note("With --hostile, keeps-serving also covers requests that are made to take a hub down.")
	}
	if r.FillMiB > 0 {
		r.note("With --fill %d, the run ends by filling the hub, to test log-full and look for leaks.", r.FillMiB)
	}
	if r.hub.env.Keys == nil {
		return r.meetNeighbours(ctx)
	}
	r.note("The run had a subscriber key and an emitter key, and not the operator's token. So it claims no " +
		"conformance, and it could not see whether its events wake the subscriptions of other keys.")
	return r.learnKeys(ctx)
}

// assumeSelected holds the hub to each selected profile as if it claimed it. Checks go by the claims, and
// would otherwise leave out that profile's routes, and pass.
func (r *run) assumeSelected() {
	for _, profile := range r.Profiles {
		if !profile.Target() && !slices.Contains(r.hub.env.Profiles, profile) {
			r.hub.env.Profiles = append(r.hub.env.Profiles, profile)
			r.unclaimed = append(r.unclaimed, profile)
			r.note("GET /info does not list the profile %s, as info-required demands of a hub that offers it. "+
				"It was tested as if it were listed.", profile)
		}
	}
}

func (r *run) plans(profile spec.Profile) bool {
	return slices.ContainsFunc(r.plan, func(c planned) bool { return c.requirement.Profile == profile })
}

// bar leaves a profile incomplete, and gives the remedy once.
func (r *run) bar(profile spec.Profile, reason, remedy string) {
	r.barred[profile] = reason
	r.note("The profile %s was not run: %s. %s", profile, reason, remedy)
}

func (r *run) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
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
			Parallel: r.Parallel, Long: r.Long, Repeat: r.Repeat, Shared: r.Shared, Rate: r.Rate,
			Hostile: r.Hostile, FillMiB: r.FillMiB, Hosted: r.hosted != nil},
		Command: r.command(r.Focus),
		Checks:  checks,
	}
	var said report.Implementation
	if r.hub != nil {
		said = r.hub.implementation
		result.Settings.NarrowKeys = r.hub.env.Keys != nil
		result.Claimed = slices.DeleteFunc(slices.Clone(r.hub.env.Profiles), func(p spec.Profile) bool {
			return slices.Contains(r.unclaimed, p)
		})
	}
	result.Implementation.Name = r.secrets.Text(cmp.Or(r.Implementation.Name, said.Name, "unknown"))
	result.Implementation.Version = r.secrets.Text(cmp.Or(r.Implementation.Version, said.Version, "unknown"))
	for _, note := range r.notes {
		result.Notes = append(result.Notes, r.secrets.Text(note))
	}
	for _, requirement := range r.Spec.Requirements {
		sameProfile := func(c report.Check) bool { return c.Profile == requirement.Profile }
		if slices.Contains(r.profiles, requirement.Profile) || slices.ContainsFunc(checks, sameProfile) {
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
