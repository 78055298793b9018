package targets

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/watcher"
)

// pollFaults are faults that only a watcher can have.
var pollFaults = []change{
	{"overlaps-on-repeat", "one-at-a-time", "asks a hub without leases again during a run, and starts an agent for the same ping", func(r *rig) {
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			running, ended := context.WithCancel(ctx)
			defer ended()
			go func() {
				if ping.Wake == "" && delay.Sleep(running, time.Second) {
					if again, _ := r.Hub.Wait(running, r.Subscription, 0); again.Ping != nil {
						_ = next(running, ping)
					}
				}
			}()
			return next(ctx, ping)
		})
	}},
	{"drops-wake-during-run", "runs-again", "takes a ping during a run and forgets it", func(r *rig) {
		r.duringRuns(func(ctx context.Context, _ client.Ping, _ watcher.Agent) { _, _ = r.Hub.Wait(ctx, r.Subscription, 0) })
	}},
	{"runs-on-204", "idle", "starts the agent after every wait", func(r *rig) {
		onAnswer(r.Hub, "/wait", func(resp *http.Response) {
			if resp.StatusCode == http.StatusNoContent {
				makeUpPing(resp)
			}
		})
	}},
	{"renews-first-run-only", "renew", "does not start renewing again once a run has ended", func(r *rig) {
		var ended atomic.Bool
		onAnswer(r.Hub, "/release", func(*http.Response) { ended.Store(true) })
		onRequest(r.Hub, "/renew", func(req *http.Request, next roundTrip) (*http.Response, error) {
			if ended.Load() {
				return nil, errors.New("the timer is stopped")
			}
			return next(req)
		})
	}},
	{"exits-when-parked", "idle", "breaks down on a parked subscription that no event blocks", func(r *rig) {
		onAnswer(r.Hub, "/"+r.Subscription, func(resp *http.Response) {
			var sub client.Subscription
			if json.Unmarshal(peek(&resp.Body), &sub) == nil && sub.Parked != nil && sub.Parked.Blocking == nil {
				r.exit(errors.New("parked.blocking is missing"))
			}
		})
	}},
	{"unknown-start-is-progress", "pause-stuck", "takes a cursor that it could not get before a run for another one", func(r *rig) {
		var afterPing atomic.Bool
		onAnswer(r.Hub, "/wait", func(resp *http.Response) { afterPing.Store(resp.StatusCode == http.StatusOK) })
		onAnswer(r.Hub, "/"+r.Subscription, func(resp *http.Response) {
			if afterPing.Swap(false) && resp.StatusCode >= http.StatusInternalServerError {
				makeUpPing(resp) // which also reads as a subscription
			}
		})
	}},
	{"hot-on-error", "pause-error", "asks again at once after a hub error", skipPause(afterError)},
	{"hot-on-unreadable-ping", "pause-error", "asks again at once after an unreadable ping", skipPause(afterPing)},
	{"runs-on-unreadable-ping", "pause-error", "starts the agent for any 200", func(r *rig) {
		onAnswer(r.Hub, "/wait", func(resp *http.Response) {
			if resp.StatusCode == http.StatusOK && !json.Valid(peek(&resp.Body)) && resp.Request.Context().Err() == nil {
				makeUpPing(resp)
			}
		})
	}},
	{"constant-pause", "backoff", "always pauses for the same time", func(r *rig) {
		r.onPause(func(why cause, asked time.Duration) time.Duration {
			if why == afterRetryAfter {
				return asked
			}
			return 600 * time.Millisecond
		})
	}},
	{"constant-pause-on-504", "backoff", "takes every 504 for a proxy's limit, and does not back off", func(r *rig) {
		status := 0
		onAnswer(r.Hub, "/wait", func(resp *http.Response) { status = resp.StatusCode })
		r.onPause(func(_ cause, asked time.Duration) time.Duration {
			if status == http.StatusGatewayTimeout {
				return 600 * time.Millisecond
			}
			return asked
		})
	}},
	{"ignores-retry-after", "retry-after", "ignores Retry-After", func(r *rig) {
		onAnswer(r.Hub, "", func(resp *http.Response) { resp.Header.Del("Retry-After") })
	}},
	{"release-ignores-retry-after", "retry-after", "heeds Retry-After only in the answer to a wait", func(r *rig) {
		onAnswer(r.Hub, "/release", func(resp *http.Response) { resp.Header.Del("Retry-After") })
	}},
	{"renewal-ignores-retry-after", "retry-after", "heeds no Retry-After in the answer to a renewal", func(r *rig) {
		onAnswer(r.Hub, "/renew", func(resp *http.Response) { resp.Header.Del("Retry-After") })
	}},
	{"look-ignores-retry-after", "retry-after", "heeds no Retry-After when it gets the subscription", func(r *rig) {
		onAnswer(r.Hub, "/"+r.Subscription, func(resp *http.Response) { resp.Header.Del("Retry-After") })
	}},
	{"ignores-retry-date", "retry-after", "understands Retry-After only in seconds", func(r *rig) {
		onAnswer(r.Hub, "", func(resp *http.Response) {
			if _, err := strconv.Atoi(resp.Header.Get("Retry-After")); err != nil {
				resp.Header.Del("Retry-After")
			}
		})
	}},
	{"hot-on-204", "pause-early", "asks again at once after any 204", skipPause(after204)},
	{"exits-with-hub", "outlives-hub", "exits when it cannot connect", exitsUnconnected("/wait")},
	{"exits-with-hub-after-run", "outlives-hub", "exits when it cannot connect to release", exitsUnconnected("/release")},
	{"waits-for-ever", "silence", "has no deadline for a wait", func(r *rig) {
		onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) { return next(req.WithContext(r.ctx)) })
	}},
	{"no-deadline-for-body", "silence", "has a deadline for a wait's headers and none for its body", func(r *rig) {
		onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) {
			ctx, giveUp := context.WithCancel(r.ctx)
			defer context.AfterFunc(req.Context(), giveUp)()
			return next(req.WithContext(ctx))
		})
	}},
	{"retries-refusal", "stops-refused", "takes 401, 403 and 404 for passing errors", func(r *rig) {
		onAnswer(r.Hub, "/wait", func(resp *http.Response) {
			if resp.StatusCode/100 == 4 {
				resp.StatusCode = http.StatusInternalServerError
			}
		})
	}},
}

func makeUpPing(resp *http.Response) {
	resp.Body.Close()
	resp.StatusCode, resp.Body = http.StatusOK, bodyOf([]byte(`{"cursor":"0","pending":1}`))
}

func exitsUnconnected(suffix string) func(*rig) {
	return func(r *rig) {
		onRequest(r.Hub, suffix, func(req *http.Request, next roundTrip) (*http.Response, error) {
			resp, err := next(req)
			if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
				r.exit(err)
			}
			return resp, err
		})
	}
}
