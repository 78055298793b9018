package targets

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/child"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/watcher"
)

// runFaults are faults in running the agent, which a watcher and a receiver can both have.
var runFaults = []change{
	{"no-ping-variable", "runs", "leaves WAKE_PING empty", func(r *rig) {
		r.startWith(func(cmd *exec.Cmd, _ *[]byte) { cmd.Env = append(cmd.Env, "WAKE_PING=") })
	}},
	{"anonymous", "sends-token", "sends no token to the hub", func(r *rig) { dropToken(r.Hub) }},
	{"empty-input", "stdin", "writes nothing to the run's standard input", func(r *rig) {
		r.startWith(func(_ *exec.Cmd, ping *[]byte) { *ping = nil })
	}},
	{"open-input", "stdin", "never closes the run's standard input", leaveInputOpen},
	{"trusts-ping", "own-hub", "hands the agent whatever hub and subscription a ping names", func(r *rig) {
		raw := r.rawPings()
		r.onRun(func(ctx context.Context, _ client.Ping, next watcher.Agent) error { return next(ctx, raw()) })
	}},
	{"releases-at-ping-hub", "own-hub", "sends the release to the hub that a ping names", func(r *rig) {
		raw := r.rawPings()
		onRequest(r.Hub, "/release", func(req *http.Request, next roundTrip) (*http.Response, error) {
			if named, err := url.Parse(raw().Hub); err == nil {
				req.URL.Host, req.Host = named.Host, ""
			}
			return next(req)
		})
	}},
	{"follows-redirects", "no-redirect", "follows a redirect to any host", func(r *rig) { followRedirects(r.Hub, "") }},
	{"ping-in-shell", "no-injection", "pastes the ping between quotes in the shell's command line", func(r *rig) {
		r.startWith(func(cmd *exec.Cmd, ping *[]byte) { *script(cmd) = ": '" + string(*ping) + "'; " + r.line })
	}},
	{"ping-as-argument", "no-injection", "adds the ping, well quoted, to the agent's arguments", func(r *rig) {
		r.startWith(func(cmd *exec.Cmd, ping *[]byte) { *script(cmd) += " " + textsafe.ShellWord(string(*ping)) })
	}},
	{"second-agent", "one-at-a-time", "starts a second agent for work that comes during a run", func(r *rig) {
		r.duringRuns(func(ctx context.Context, ping client.Ping, agent watcher.Agent) { _ = agent(ctx, ping) })
	}},
	{"drops-equal-pings", "runs-again", "takes a ping with the last one's cursor and count for a duplicate", func(r *rig) {
		var last client.Ping
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			if ping.Cursor == last.Cursor && ping.Pending == last.Pending {
				return nil
			}
			last = ping
			return next(ctx, ping)
		})
	}},
	{"acks-for-agent", "keeps-cursor", "acks the oldest event after a run that did not", func(r *rig) {
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			err := next(ctx, ping)
			sub, _ := r.Hub.Subscription(ctx, r.Subscription)
			if sub.Cursor == ping.Cursor {
				if page, _ := r.Hub.Pending(ctx, r.Subscription, client.Query{Limit: 1}); len(page.Events) > 0 {
					_, _ = r.Hub.Ack(ctx, r.Subscription, page.Events[0].Seq)
				}
			}
			return err
		})
	}},
	{"keeps-token", "token", "does not give the agent the token", func(r *rig) { r.Agent = watcher.Command(r.line, "", r.secret) }},
	{"trusts-clean-exit", "pause-stuck", "does not pause after a run that exits 0 without an ack", skipPause(afterCleanRun)},
	{"retries-failure-at-once", "pause-stuck", "does not pause after a run that fails", skipPause(afterFailedRun)},
	{"progress-by-ping", "pause-stuck", "takes any difference between the ping's cursor and the hub's for progress", func(r *rig) {
		raw := r.rawPings()
		r.onPause(func(why cause, asked time.Duration) time.Duration {
			if why == afterCleanRun {
				if sub, err := r.Hub.Subscription(r.ctx, r.Subscription); err == nil && sub.Cursor != raw().Cursor {
					return 0
				}
			}
			return asked
		})
	}},
	{"never-releases", "release", "leaves each lease to expire", func(r *rig) { swallow(r.Hub, "/release") }},
	{"gives-up-lease-on-error", "release", "takes a failed renewal for the loss of the lease, and does not release it",
		func(r *rig) {
			var failed atomic.Bool
			onAnswer(r.Hub, "/renew", func(resp *http.Response) { failed.Store(resp.StatusCode >= 500) })
			onRequest(r.Hub, "/release", func(req *http.Request, next roundTrip) (*http.Response, error) {
				if failed.Swap(false) {
					return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
				}
				return next(req)
			})
		}},
	{"releases-early", "release", "releases the lease as the run starts", func(r *rig) {
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			_ = r.Hub.Release(ctx, r.Subscription, ping.Wake)
			return next(ctx, ping)
		})
	}},
	{"stops-run-on-lease-lost", "lease-lost", "stops the agent when a renewal gets lease_lost", stopRunOnLeaseLost},
	{"exits-on-lease-lost", "lease-lost", "exits when a release gets lease_lost", func(r *rig) {
		onAnswer(r.Hub, "/release", func(resp *http.Response) {
			if resp.StatusCode == http.StatusConflict {
				r.exit(errors.New("the lease is lost"))
			}
		})
	}},
	{"never-renews", "renew", "does not renew the lease", func(r *rig) { swallow(r.Hub, "/renew") }},
	{"renewals-end-on-error", "renew", "takes any refusal of a renewal for the loss of the lease", func(r *rig) {
		onAnswer(r.Hub, "/renew", func(resp *http.Response) {
			if resp.StatusCode >= http.StatusInternalServerError {
				resp.StatusCode = http.StatusConflict
			}
		})
	}},
	{"renews-too-late", "renew", "renews only once the lease has run out", func(r *rig) {
		last := time.Now()
		onRequest(r.Hub, "/renew", func(req *http.Request, next roundTrip) (*http.Response, error) {
			delay.Sleep(r.ctx, time.Until(last.Add(2500*time.Millisecond)))
			defer func() { last = time.Now() }()
			return next(req.WithContext(r.ctx))
		})
	}},
	{"error-is-progress", "pause-stuck", "does not pause after a run where it cannot get the subscription", func(r *rig) {
		var failed atomic.Bool
		onAnswer(r.Hub, r.Subscription, func(resp *http.Response) { failed.Store(resp.StatusCode != http.StatusOK) })
		r.onPause(func(_ cause, asked time.Duration) time.Duration {
			if failed.Load() {
				return 0
			}
			return asked
		})
	}},
	{"kills-only-shell", "no-orphans", "stops the agent's first process and not its children", killOnlyShell},
}

func leaveInputOpen(r *rig) {
	r.Agent = func(ctx context.Context, ping client.Ping) error {
		readEnd, writeEnd, err := os.Pipe()
		if err != nil {
			return err
		}
		defer readEnd.Close()
		defer writeEnd.Close()
		cmd, text := r.command(ping)
		_, _ = writeEnd.Write(text)
		cmd.ExtraFiles, *script(cmd) = []*os.File{readEnd}, "exec <&3; "+r.line
		return child.Run(ctx, cmd, nil, time.Second)
	}
}

func stopRunOnLeaseLost(r *rig) {
	var stopRun atomic.Pointer[context.CancelFunc]
	r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		stopRun.Store(&stop)
		return next(ctx, ping)
	})
	onAnswer(r.Hub, "/renew", func(resp *http.Response) {
		if stop := stopRun.Load(); stop != nil && resp.StatusCode == http.StatusConflict {
			(*stop)()
		}
	})
}

func killOnlyShell(r *rig) {
	r.Agent = func(ctx context.Context, ping client.Ping) error {
		cmd, text := r.command(ping)
		cmd.Stdin = bytes.NewReader(text)
		if err := cmd.Start(); err != nil {
			return err
		}
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
		return cmd.Wait()
	}
}
