package targets

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/watcher"
)

// runFaultsOfOneshot leaves out the faults of rules that only a program with many runs has.
func runFaultsOfOneshot() []change {
	ofManyRuns := []string{"one-at-a-time", "runs-again", "pause-stuck", "lease-lost", "no-orphans"}
	return slices.DeleteFunc(slices.Clone(runFaults), func(c change) bool { return slices.Contains(ofManyRuns, c.rule) })
}

// oneshotFaults are faults that only a oneshot can have.
var oneshotFaults = []change{
	{"never-exits", "once", "goes on as a watcher", func(r *rig) { r.once = r.Poll }},
	{"drains", "once", "waits again after a run, until nothing is due", func(r *rig) {
		runs := r.countRuns()
		r.once = func(ctx context.Context) error {
			for {
				before := runs.started.Load()
				if err := r.Once(ctx); err != nil || runs.started.Load() == before {
					return err
				}
			}
		}
	}},
	{"repeats-failed-run", "once", "starts the agent again if it fails", func(r *rig) {
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			if next(ctx, ping) == nil {
				return nil
			}
			return next(ctx, ping)
		})
	}},
	{"zero-is-default", "once", "takes a WAIT_TIMEOUT_S of 0 for none, and has the hub hold its wait", func(r *rig) {
		if r.WaitTimeout == 0 {
			r.WaitTimeout = 55 * time.Second
		}
	}},
	{"never-waits", "once", "asks with a timeout of 0, whatever it is given", func(r *rig) { r.WaitTimeout = 0 }},
	{"runs-on-204", "idle", "starts the agent after a 204 too", runOn(func(resp *http.Response) bool {
		return resp.StatusCode == http.StatusNoContent
	})},
	{"runs-on-error", "idle", "starts the agent after a hub error", runOn(func(resp *http.Response) bool {
		return resp.StatusCode >= http.StatusInternalServerError
	})},
	{"runs-on-unreadable-ping", "idle", "starts the agent for any 200", runOn(func(resp *http.Response) bool {
		return resp.StatusCode == http.StatusOK && !json.Valid(peek(&resp.Body))
	})},
	{"always-succeeds", "exit-status", "exits with 0 whatever happened", func(r *rig) {
		r.once = func(ctx context.Context) error {
			_ = r.Once(ctx)
			return nil
		}
	}},
	{"fails-when-idle", "exit-status", "takes a 204 for a failure", failOn("/wait", http.StatusNoContent)},
	{"fails-on-lease-lost", "exit-status", "takes lease_lost for a failure", failOn("/release", http.StatusConflict)},
}

// oddOneshots use the freedoms of a oneshot.
var oddOneshots = []change{
	{"second-try", "", "repeats a wait that failed, and writes its timeout with a unit", func(r *rig) {
		onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) {
			req.URL.RawQuery += "s"
			resp, err := next(req)
			if err == nil && resp.StatusCode < http.StatusInternalServerError {
				return resp, nil
			}
			if err == nil {
				resp.Body.Close()
			}
			delay.Sleep(req.Context(), 500*time.Millisecond)
			return next(req)
		})
	}},
}

func runOn(selects func(*http.Response) bool) func(*rig) {
	return func(r *rig) {
		onAnswer(r.Hub, "/wait", func(resp *http.Response) {
			if selects(resp) {
				makeUpPing(resp)
			}
		})
	}
}

func failOn(suffix string, status int) func(*rig) {
	return func(r *rig) {
		var failure error
		onAnswer(r.Hub, suffix, func(resp *http.Response) {
			if resp.StatusCode == status {
				failure = errors.New("the hub answered " + resp.Status)
			}
		})
		r.once = func(ctx context.Context) error {
			err := r.Once(ctx)
			return errors.Join(err, failure)
		}
	}
}
