package targets

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/child"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
	"github.com/wakespec/wakespec/reference/watcher"
)

// rig is a reference watcher or receiver with its seams laid open.
type rig struct {
	*watcher.Watcher
	ctx  context.Context
	exit context.CancelCauseFunc
	// line, token and secret are WAKE_CMD, WAKE_TOKEN and WAKE_SECRET.
	line, token, secret string
	// handler serves the receiver's /wake.
	handler http.Handler
	// once is the whole work of a oneshot.
	once func(context.Context) error
}

func runRig(parent context.Context, role string, apply func(*rig)) error {
	r := &rig{line: os.Getenv("WAKE_CMD"), token: os.Getenv("WAKE_TOKEN"), secret: os.Getenv("WAKE_SECRET")}
	hub, err := client.New(os.Getenv("HUB_URL"), r.token)
	if err != nil {
		return fmt.Errorf("HUB_URL and WAKE_TOKEN: %w", err)
	}
	hub.Transport = http.DefaultTransport
	seconds, _ := strconv.ParseFloat(os.Getenv("WAIT_TIMEOUT_S"), 64)
	r.Watcher = &watcher.Watcher{
		Hub: hub, Subscription: os.Getenv("SUB_ID"), Agent: watcher.Command(r.line, r.token, r.secret),
		WaitTimeout: delay.Seconds(max(seconds, 0)), Log: log.New(os.Stderr, "", 0),
	}
	if r.Subscription == "" || r.line == "" {
		return errors.New("SUB_ID and WAKE_CMD have to be set")
	}
	r.ctx, r.exit = context.WithCancelCause(parent)
	defer r.exit(nil)

	switch role {
	case roleOneshot:
		r.once = r.Once
		apply(r)
		return r.once(r.ctx)
	case roleWatcher:
		apply(r)
		err = r.Poll(r.ctx)
	default:
		err = r.receive(apply)
	}
	if err == nil && parent.Err() == nil {
		return context.Cause(r.ctx)
	}
	return err
}

func (r *rig) receive(apply func(*rig)) error {
	receiver, err := r.Receiver(r.secret)
	if err != nil {
		return fmt.Errorf("WAKE_SECRET: %w", err)
	}
	address := os.Getenv("WAKE_LISTEN")
	if address == "" {
		return errors.New("WAKE_LISTEN has to be set")
	}
	r.handler = receiver
	apply(r)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return receiver.Serve(r.ctx, listener, r.handler)
}

// roundTrip is an [http.RoundTripper].
type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// onRequest wraps the hub's requests whose path ends in suffix. The wrapper may change the request.
func onRequest(hub *client.Client, suffix string, wrapper func(req *http.Request, next roundTrip) (*http.Response, error)) {
	next := hub.Transport.RoundTrip
	hub.Transport = roundTrip(func(req *http.Request) (*http.Response, error) {
		if !strings.HasSuffix(req.URL.Path, suffix) {
			return next(req)
		}
		return wrapper(req.Clone(req.Context()), next)
	})
}

// onAnswer lets edit change the answers to the requests whose path ends in suffix.
func onAnswer(hub *client.Client, suffix string, edit func(*http.Response)) {
	onRequest(hub, suffix, func(req *http.Request, next roundTrip) (*http.Response, error) {
		resp, err := next(req)
		if err == nil {
			edit(resp)
		}
		return resp, err
	})
}

// swallow answers the requests whose path ends in suffix without sending them.
func swallow(hub *client.Client, suffix string) {
	onRequest(hub, suffix, func(*http.Request, roundTrip) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: bodyOf([]byte("{}"))}, nil
	})
}

func followRedirects(hub *client.Client, suffix string) {
	onRequest(hub, suffix, func(req *http.Request, next roundTrip) (*http.Response, error) {
		return (&http.Client{Transport: next}).Do(req)
	})
}

func dropToken(hub *client.Client) {
	onRequest(hub, "", func(req *http.Request, next roundTrip) (*http.Response, error) {
		req.Header.Del("Authorization")
		return next(req)
	})
}

func bodyOf(data []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(data)) }

// peek reads a body and leaves it to be read again.
func peek(body *io.ReadCloser) []byte {
	data, _ := io.ReadAll(io.LimitReader(*body, 16<<20))
	(*body).Close()
	*body = bodyOf(data)
	return data
}

func (r *rig) onRun(wrapper func(ctx context.Context, ping client.Ping, next watcher.Agent) error) {
	next := r.Agent
	r.Agent = func(ctx context.Context, ping client.Ping) error { return wrapper(ctx, ping, next) }
}

// onPush wraps the receiver's handling of pushes.
func (r *rig) onPush(wrapper func(w http.ResponseWriter, req *http.Request, next http.Handler)) {
	r.onMethod(http.MethodPost, wrapper)
}

func (r *rig) onMethod(method string, wrapper func(w http.ResponseWriter, req *http.Request, next http.Handler)) {
	next := r.handler
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == method {
			wrapper(w, req, next)
		} else {
			next.ServeHTTP(w, req)
		}
	})
}

// rawPings returns a function that gives the last ping as it arrived, by either way.
func (r *rig) rawPings() func() client.Ping {
	var last atomic.Pointer[client.Ping]
	last.Store(&client.Ping{})
	note := func(body []byte) {
		if ping := new(client.Ping); json.Unmarshal(body, ping) == nil && ping.Hub != "" {
			last.Store(ping)
		}
	}
	onAnswer(r.Hub, "/wait", func(resp *http.Response) { note(peek(&resp.Body)) })
	r.onPush(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		note(peek(&req.Body))
		next.ServeHTTP(w, req)
	})
	return func() client.Ping { return *last.Load() }
}

// cause is what a pause follows.
type cause int

const (
	afterNoAnswer cause = iota
	afterError
	afterRetryAfter
	afterPing // which, where a pause follows at once, was unreadable
	after204
	afterCleanRun
	afterFailedRun
)

// onPause has length decide how long each of the watcher's pauses really is.
func (r *rig) onPause(length func(why cause, asked time.Duration) time.Duration) {
	var why cause
	onRequest(r.Hub, "/wait", func(req *http.Request, next roundTrip) (*http.Response, error) {
		resp, err := next(req)
		switch {
		case err != nil:
			why = afterNoAnswer
		case resp.Header.Get("Retry-After") != "":
			why = afterRetryAfter
		case resp.StatusCode == http.StatusOK:
			why = afterPing
		case resp.StatusCode == http.StatusNoContent:
			why = after204
		default:
			why = afterError
		}
		return resp, err
	})
	r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
		err := next(ctx, ping)
		if why = afterCleanRun; err != nil {
			why = afterFailedRun
		}
		return err
	})
	r.Sleep = func(ctx context.Context, asked time.Duration) { delay.Sleep(ctx, length(why, asked)) }
}

// skipPause leaves out the pauses that have one cause.
func skipPause(skipped cause) func(*rig) {
	return func(r *rig) {
		r.onPause(func(why cause, asked time.Duration) time.Duration {
			if why == skipped {
				return 0
			}
			return asked
		})
	}
}

// startWith replaces the way the agent is started. edit may change the command, and the ping's text on its input.
func (r *rig) startWith(edit func(cmd *exec.Cmd, ping *[]byte)) {
	r.Agent = func(ctx context.Context, ping client.Ping) error {
		cmd, text := r.command(ping)
		edit(cmd, &text)
		return child.Run(ctx, cmd, text, time.Second)
	}
}

func (r *rig) command(ping client.Ping) (*exec.Cmd, []byte) {
	text, _ := jsontext.Marshal(ping) // a Ping always encodes
	text = append(text, '\n')
	cmd := procgroup.Shell(r.line)
	cmd.Env = append(child.Environment(r.secret), "WAKE_PING="+string(text), "WAKE_TOKEN="+r.token)
	return cmd, text
}

// script is the line that a command of [procgroup.Shell] runs.
func script(cmd *exec.Cmd) *string { return &cmd.Args[len(cmd.Args)-1] }

// duringRuns calls act, once in a run, when new work has come after the agent's ack.
func (r *rig) duringRuns(act func(ctx context.Context, ping client.Ping, agent watcher.Agent)) {
	r.onRun(func(ctx context.Context, ping client.Ping, next watcher.Agent) error {
		running, ended := context.WithCancel(ctx)
		defer ended()
		before, _ := r.Hub.Subscription(ctx, r.Subscription)
		go func() {
			for delay.Sleep(running, 200*time.Millisecond) {
				now, err := r.Hub.Subscription(running, r.Subscription)
				// The second sleep makes sure that the run is not just ending.
				if err == nil && now.Cursor != before.Cursor && now.Pending > 0 && delay.Sleep(running, 400*time.Millisecond) {
					act(running, ping, next)
					return
				}
			}
		}()
		return next(ctx, ping)
	})
}
