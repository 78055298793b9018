package targets

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/watcher"
)

// oddRunners use the freedoms that a watcher and a receiver both have.
var oddRunners = []change{
	{"slow", "", "takes two seconds to start, and pauses for three seconds and more", func(r *rig) {
		delay.Sleep(r.ctx, 2*time.Second)
		r.onPause(func(_ cause, asked time.Duration) time.Duration { return 2*time.Second + 2*asked })
	}},
	{"careful", "", "skips a run where nothing is pending, and gives the agent a bare environment and an indented ping", func(r *rig) {
		r.startWith(func(cmd *exec.Cmd, ping *[]byte) {
			var indented bytes.Buffer
			_ = json.Indent(&indented, *ping, "", "\t")
			*ping = indented.Bytes()
			cmd.Env, cmd.Dir = []string{"WAKE_PING=" + indented.String(), "WAKE_TOKEN=" + r.token}, "/"
			*script(cmd) = r.line + "; exit $?" // so that the shell stays as the agent's parent
		})
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			if sub, err := r.Hub.Subscription(ctx, r.Subscription); err == nil && sub.Pending == 0 {
				return nil
			}
			return next(ctx, ping)
		})
	}},
	{"unhurried", "", "lingers before each run and each release, and lets a run finish when it is stopped", func(r *rig) {
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			defer delay.Sleep(ctx, 500*time.Millisecond)
			delay.Sleep(ctx, time.Second)
			return next(context.WithoutCancel(ctx), ping)
		})
	}},
}

// oddWatchers use the freedoms of polling.
var oddWatchers = []change{
	{"waits-during-run", "", "has its next wait open while the agent runs", waitDuringRuns},
	{"pauses-before-run", "", "after a run that acked nothing, waits again at once and pauses before the next run", func(r *rig) {
		var owed time.Duration
		r.onPause(func(why cause, asked time.Duration) time.Duration {
			if why == afterCleanRun || why == afterFailedRun {
				owed, asked = asked, 0
			}
			return asked
		})
		r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
			delay.Sleep(ctx, owed)
			owed = 0
			return next(ctx, ping)
		})
	}},
	{"at-the-limits", "", "asks for a timeout of its own as 2s, bears silence for the full 10 s, and stops backing off at 1 s", func(r *rig) {
		onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) {
			ctx, cancel := context.WithTimeout(r.ctx, 12*time.Second)
			defer cancel()
			req.URL.RawQuery = "timeout=2s"
			resp, err := next(req.WithContext(ctx))
			if err == nil {
				peek(&resp.Body)
			}
			return resp, err
		})
		r.onPause(func(why cause, asked time.Duration) time.Duration {
			if why == afterRetryAfter {
				return asked
			}
			return min(asked.Truncate(500*time.Millisecond), time.Second)
		})
	}},
}

func waitDuringRuns(r *rig) {
	type result struct {
		resp *http.Response
		err  error
	}
	var (
		waitAgain func(into chan<- result)
		ahead     chan result
	)
	onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) {
		waitAgain = func(into chan<- result) {
			ctx, cancel := context.WithTimeout(r.ctx, r.WaitTimeout+10*time.Second)
			defer cancel()
			resp, err := next(req.WithContext(ctx))
			if err == nil {
				peek(&resp.Body)
			}
			into <- result{resp, err}
		}
		if ahead == nil {
			return next(req)
		}
		early := <-ahead
		ahead = nil
		return early.resp, early.err
	})
	r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
		ahead = make(chan result, 1)
		go waitAgain(ahead)
		return next(ctx, ping)
	})
}

// oddReceivers use the freedoms of push.
var oddReceivers = []change{
	{"discreet", "", "answers 200 to every push and 200 with other text to a foreign challenge, and ignores a webhook-id that it has had", func(r *rig) {
		var (
			mu       sync.Mutex
			accepted []string
		)
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			mu.Lock()
			defer mu.Unlock()
			if id, verdict := req.Header.Get("Webhook-Id"), httptest.NewRecorder(); !slices.Contains(accepted, id) {
				if next.ServeHTTP(verdict, req); verdict.Code == http.StatusAccepted {
					accepted = append(accepted[max(len(accepted)-1000, 0):], id)
				}
			}
			_, _ = w.Write([]byte("thanks"))
		})
		r.onMethod(http.MethodGet, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			verdict := httptest.NewRecorder()
			next.ServeHTTP(verdict, req)
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write([]byte(strings.TrimSpace(verdict.Body.String())))
		})
	}},
	{"hangs-up", "", "drops the connection of a push that it refuses, and answers a good one with 204", func(r *rig) {
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			verdict := httptest.NewRecorder()
			if next.ServeHTTP(verdict, req); verdict.Code != http.StatusAccepted {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(http.StatusNoContent)
		})
	}},
}
