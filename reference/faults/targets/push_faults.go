package targets

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/signature"
	"github.com/wakespec/wakespec/reference/watcher"
)

const (
	signatureHeader = "Webhook-Signature"
	timestampHeader = "Webhook-Timestamp"
)

// pushFaults are faults that only a receiver can have.
var pushFaults = []change{
	{"confirms-any-hub", "challenge", "echoes every challenge", confirmTopics(func(string, string) bool { return true })},
	{"confirms-by-prefix", "challenge", "echoes the challenge of any hub whose URL starts like its own", confirmTopics(strings.HasPrefix)},
	{"challenge-with-newline", "challenge", "ends the challenge with a line feed", func(r *rig) {
		r.onMethod(http.MethodGet, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			next.ServeHTTP(w, req)
			fmt.Fprintln(w)
		})
	}},
	{"no-verification", "signature", "checks no signature", forgive(func(*rig, *http.Request) bool { return true })},
	{"optional-signature", "signature", "checks the signature only where there is one", forgive(func(_ *rig, req *http.Request) bool {
		return req.Header.Get(signatureHeader) == ""
	})},
	{"signature-prefix", "signature", "compares only as much of the signature as was sent", forgive(func(r *rig, req *http.Request) bool {
		sent := req.Header.Get(signatureHeader)
		return len(sent) > len("v1,") && strings.HasPrefix(r.sign(req), sent)
	})},
	{"cuts-long-body", "signature", "reads 16 KiB of a body, and ignores the rest",
		editPush(func(_ *rig, req *http.Request) {
			body := peek(&req.Body)
			req.Body = bodyOf(body[:min(len(body), 16<<10)])
		})},
	{"reencodes-body", "raw-body", "checks the signature over JSON that it has encoded again", editPush(func(_ *rig, req *http.Request) {
		var compact bytes.Buffer
		if json.Compact(&compact, peek(&req.Body)) == nil {
			req.Body = bodyOf(compact.Bytes())
		}
	})},
	{"first-signature-only", "raw-body", "looks at the first of several signatures alone", editPush(func(_ *rig, req *http.Request) {
		first, _, _ := strings.Cut(req.Header.Get(signatureHeader), " ")
		req.Header.Set(signatureHeader, first)
	})},
	{"accepts-old", "timestamp", "accepts a push however old", redate(func(age time.Duration) (time.Duration, bool) { return 0, age > time.Minute })},
	{"accepts-future", "timestamp", "accepts a push from any time in the future", redate(func(age time.Duration) (time.Duration, bool) { return 0, age < -time.Minute })},
	{"one-minute-tolerance", "timestamp", "refuses a push that is more than a minute off", redate(func(age time.Duration) (time.Duration, bool) { return time.Hour, age.Abs() > time.Minute })},
	{"answers-after-run", "answers-first", "answers a push when the agent has exited", func(r *rig) {
		runs := r.countRuns()
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			ended := runs.ended.Load()
			verdict := httptest.NewRecorder()
			next.ServeHTTP(verdict, req)
			for verdict.Code == http.StatusAccepted && runs.ended.Load() == ended && delay.Sleep(req.Context(), 50*time.Millisecond) {
			}
			w.WriteHeader(verdict.Code)
		})
	}},
	{"overlaps-on-repeat", "one-at-a-time", "starts another agent for a push that is repeated during its run", func(r *rig) {
		agent, raw, runs := r.Agent, r.rawPings(), r.countRuns()
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			earlier := raw()
			next.ServeHTTP(w, req)
			if ping := raw(); ping == earlier && runs.going() {
				go func() { _ = agent(r.ctx, ping) }()
			}
		})
	}},
	{"drops-wake-during-run", "runs-again", "accepts a push during a run and forgets it", func(r *rig) {
		runs := r.countRuns()
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			// The sleep makes sure that the run is not just ending.
			if runs.going() && delay.Sleep(r.ctx, 700*time.Millisecond) && runs.going() {
				w.WriteHeader(http.StatusAccepted)
				return
			}
			next.ServeHTTP(w, req)
		})
	}},
	{"leaks-secret", "token", "leaves WAKE_SECRET in the agent's environment", func(r *rig) {
		r.startWith(func(cmd *exec.Cmd, _ *[]byte) { cmd.Env = append(cmd.Env, "WAKE_SECRET="+r.secret) })
	}},
}

type runCounts struct{ started, ended atomic.Int64 }

func (c *runCounts) going() bool { return c.ended.Load() < c.started.Load() }

func (r *rig) countRuns() *runCounts {
	counts := &runCounts{}
	r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
		counts.started.Add(1)
		defer counts.ended.Add(1)
		return next(ctx, ping)
	})
	return counts
}

func confirmTopics(matches func(topic, own string) bool) func(*rig) {
	return func(r *rig) {
		r.onMethod(http.MethodGet, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if query := req.URL.Query(); matches(query.Get("hub.topic"), r.Hub.URL()) {
				query.Set("hub.topic", r.Hub.URL())
				req.URL.RawQuery = query.Encode()
			}
			next.ServeHTTP(w, req)
		})
	}
}

// sign returns the good signature of a push as it stands.
func (r *rig) sign(req *http.Request) string {
	return signature.Of(signature.Key(r.secret), req.Header, peek(&req.Body))
}

func editPush(edit func(*rig, *http.Request)) func(*rig) {
	return func(r *rig) {
		r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			edit(r, req)
			next.ServeHTTP(w, req)
		})
	}
}

// forgive gives a good signature to the pushes that it selects.
func forgive(selects func(*rig, *http.Request) bool) func(*rig) {
	return editPush(func(r *rig, req *http.Request) {
		if selects(r, req) {
			req.Header.Set(signatureHeader, r.sign(req))
		}
	})
}

// redate gives a well-signed push another age, where newAge says so.
func redate(newAge func(age time.Duration) (time.Duration, bool)) func(*rig) {
	return editPush(func(r *rig, req *http.Request) {
		seconds, _ := strconv.ParseInt(req.Header.Get(timestampHeader), 10, 64)
		if age, changes := newAge(time.Since(time.Unix(seconds, 0))); changes && req.Header.Get(signatureHeader) == r.sign(req) {
			req.Header.Set(timestampHeader, strconv.FormatInt(time.Now().Add(-age).Unix(), 10))
			req.Header.Set(signatureHeader, r.sign(req))
		}
	})
}
