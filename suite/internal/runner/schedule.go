package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// round is one pass over the plan.
type round struct {
	*run
	stop context.CancelCauseFunc
	// canary runs one test for a deadlock at a time.
	canary singleflight.Group
	// backlog has the examining of the checks that held.
	backlog *backlog

	mu      sync.Mutex
	results map[string]*result
	// deaths are the findings against keeps-serving.
	deaths []finding
	// unrun says why a check has no result.
	unrun string
	// hindered are the checks that have to run again, alone.
	hindered []attempt
	// troubles counts the checks that the hub has held up.
	troubles int
	// cut says that the round was stopped, so that no other follows.
	cut bool
}

// maxTroubles bounds the time spent on a hub that holds up one check after another.
const maxTroubles = 10

var (
	errFailFast = errors.New("an earlier check failed, and the run has --fail-fast")
	errTroubles = fmt.Errorf("the hub had held up %d checks, with silence, refusals or answers without end", maxTroubles)
)

func (r *run) round(outer context.Context) *round {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	rd := &round{run: r, stop: stop, results: map[string]*result{}, backlog: newBacklog()}

	var together, alone, quiet, targets []planned
	for _, c := range r.plan {
		switch {
		case c.Long && !r.Long:
			rd.keep(c, ended(check.NotApplicable, "applies only where "+c.Condition(), nil))
		case r.barred[c.requirement.Profile] != "":
		case r.Shared && c.OfHub() && c.Alone && !c.Quiet:
			rd.keep(c, ended(check.WouldDisturb, "it needs the hub to itself, and may strain it or move its clock", nil))
		case !c.OfHub():
			targets = append(targets, c)
		case c.Quiet:
			quiet = append(quiet, c)
		case c.Alone:
			alone = append(alone, c)
		default:
			together = append(together, c)
		}
	}
	// Target checks never touch the hub, so they run beside those that want it alone.
	var lanes sync.WaitGroup
	lanes.Go(func() {
		r.each(ctx, targets, func(c planned) {
			if res := rd.execute(ctx, c, false); res.counts(ctx) {
				rd.keep(c, res)
			}
		})
	})
	lanes.Go(func() {
		rd.backlog.give(runtime.GOMAXPROCS(0) - 2)
		rd.runTogether(ctx, together)
		rd.backlog.give(1)
		for _, c := range alone {
			rd.runAlone(ctx, c)
		}
	})
	lanes.Wait()
	for _, c := range quiet {
		rd.runAlone(ctx, c)
	}
	rd.backlog.close()

	rd.cut = ctx.Err() != nil && (outer.Err() == nil || len(rd.results) < len(r.plan))
	switch {
	case outer.Err() != nil:
		rd.unrun = "the run was interrupted"
	case ctx.Err() != nil:
		rd.unrun = context.Cause(ctx).Error()
	default:
		rd.unrun = "the hub stopped answering"
	}
	return rd
}

// execute returns a result that is whole once the backlog is finished. Until then only its outcome is certain.
func (rd *round) execute(ctx context.Context, c planned, alone bool) *result {
	if alone && c.Quiet {
		rd.backlog.finish()
	}
	dropped := rd.droppedPushes()
	ran := rd.workers.Run(ctx, c.kindOfWorker(), c.Check, rd.envOf(c.Check, alone), harness{rd.run, ctx})
	outcome := ran.Outcome
	if c.OfHub() && !outcome.Ending.Blameless() && rd.droppedPushes() > dropped {
		outcome.Ending, outcome.Hindered = check.Inconclusive, true
		outcome.Message = "the suite lost a push for lack of files, so the following is no verdict; " +
			"raise `ulimit -n`\n" + outcome.Message
	}
	if outcome.Ending == check.Inconclusive || outcome.Ending == check.Lost || ctx.Err() != nil {
		rd.cutShort.Store(true)
	}
	res := newResult(outcome)
	examine := func() {
		outcome.Exchanges = ran.Transcript.Unpack()
		rd.examine(c.Check, outcome, res)
	}
	if c.OfHub() && outcome.Ending == check.Held && !rd.FailFast {
		rd.backlog.add(ran.Transcript.Bytes(), examine)
	} else {
		examine()
	}
	return res
}

func (r *run) droppedPushes() int64 {
	if r.callback == nil {
		return 0
	}
	return r.callback.Dropped.Load()
}

// slacksToStrain is added to the time of the checks that keep a hub at work for minutes, and by right.
const slacksToStrain = 48

func (r *run) envOf(c check.Check, alone bool) check.Env {
	env := check.Env{Targets: r.Targets, Hosted: r.hosted, Slack: r.Slack, Seed: r.Seed, Run: r.id}
	if c.OfHub() {
		env.Hub, env.Allowance = r.hub.env, r.allowance(alone)
	}
	if c.Strains && (r.Hostile || r.FillMiB > 0) {
		env.Allowance.ExtraTime += slacksToStrain * r.Slack
	}
	return env
}

func (rd *round) keep(c planned, res *result) {
	rd.mu.Lock()
	rd.results[c.ID] = res
	if res.Trouble != "" {
		rd.troubles++
	}
	if rd.troubles == maxTroubles {
		rd.stop(errTroubles)
	}
	rd.mu.Unlock()
	failed := res.Ending == check.Broken && c.requirement.Level == spec.Must
	if rd.FailFast && (failed || rd.Focus == "" && slices.ContainsFunc(res.violations, rd.breaksMust)) {
		rd.stop(errFailFast)
	}
	rd.run.mu.Lock()
	defer rd.run.mu.Unlock()
	rd.done++
	if rd.Progress != nil {
		rd.Progress(rd.done, len(rd.plan)*rd.Repeat, c.ID)
	}
}

func (r *run) breaksMust(f finding) bool {
	requirement, _ := r.Spec.Requirement(f.requirement)
	return requirement.Level != spec.Should
}

// harness answers the calls of a check.
type harness struct {
	*run
	ctx context.Context
}

func (h harness) Expose(address string) (string, error) {
	if h.hosted != nil {
		return h.callback.ExposeAs(h.hosted.Name, address), nil
	}
	return h.callback.Expose(address), nil
}

func (h harness) Restart() (string, error) {
	err := h.hub.restart(h.ctx)
	return h.hub.env.URL, err
}

func (h harness) Validate(exchanges []*check.Exchange) ([]check.Violation, error) {
	return h.contract.ValidateAll(exchanges), nil
}

func (h harness) AwaitTurn(tally check.Tally) bool { return h.pacer.awaitTurn(tally) }

func (h harness) Leave(paths []string) { h.leave(paths) }
