package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/launch"
	"github.com/wakespec/wakespec/suite/internal/redact"
	"github.com/wakespec/wakespec/suite/internal/transport"
	"github.com/wakespec/wakespec/suite/report"
)

const (
	// slacksToStart is generous because the command may have to compile the hub first.
	slacksToStart = 6
	stopGrace     = 3 * time.Second
	// gatewayErrorsToDeath is above 1 because a proxy may turn a request away while the hub lives.
	gatewayErrorsToDeath = 4
	maxInfoBytes         = 1 << 20
	probePause           = 100 * time.Millisecond
)

// hubUnderTest knows where the hub is, whether it lives, and how to bring it back.
// Only launch and restart change it, and they run while no other hub check does.
type hubUnderTest struct {
	start, restartCommand string
	slack                 time.Duration
	// announces is set where the URL comes from the process, and so may change with each start.
	announces bool

	env            check.HubEnv
	client         *client.Client
	implementation report.Implementation
	// versions are those of the standard that it states, and misstated says what could not be read as one.
	versions  []string
	misstated []string
	process   *launch.Process
	// gone says why the hub will not come back.
	gone error
}

func newHubUnderTest(config Config, secrets *redact.Set) (*hubUnderTest, error) {
	env, inURL, err := config.Hub.env()
	if err != nil {
		return nil, err
	}
	secrets.Add(append(inURL, strings.TrimSpace(config.Hub.Token))...)
	secrets.AddHeaders(env.Headers)
	if env.Keys == nil {
		secrets.Name(env.Token, "the operator's token")
	} else {
		secrets.Name(env.Token, "the subscriber key")
		secrets.Name(env.Keys.Emitter, "the emitter key")
	}
	h := &hubUnderTest{start: config.Start, restartCommand: config.Restart, slack: config.Slack, env: env}
	h.announces = env.URL == ""
	return h, h.connect(env.URL)
}

func (h *hubUnderTest) connect(url string) error {
	h.env.URL = strings.TrimRight(url, "/")
	connections, err := transport.New(h.env)
	if err != nil {
		return err
	}
	if h.client == nil {
		h.client = client.New(connections, h.slack)
	}
	h.client.Close()
	h.client.Client = connections
	return nil
}

// probe returns an error unless the hub answers, with whatever status. A 503 with no Retry-After may be a proxy's word
// for a hub that is gone, or for a limit. If it lasts for as long as patience, it is taken for the first.
func (h *hubUnderTest) probe(ctx context.Context, patience time.Duration) error {
	request := transport.Request{Method: http.MethodGet, Target: "/info", Header: http.Header{"Connection": {"close"}}}
	once := *h.client.Client
	once.Budget = transport.NewBudget(maxInfoBytes)
	for began, gatewayErrors := time.Now(), 0; ; time.Sleep(probePause) {
		e, err := once.Send(ctx, request, h.slack)
		unavailable := e.Status == http.StatusServiceUnavailable && e.ResponseHeader.Get("Retry-After") == ""
		if e.FromGateway() {
			gatewayErrors++
		}
		switch {
		case errors.Is(err, transport.ErrOverBudget), errors.Is(err, syscall.EMFILE): // neither shows a hub that is dead
			return nil
		case !unavailable && !e.FromGateway():
			return err
		case gatewayErrors == gatewayErrorsToDeath, unavailable && time.Since(began) >= patience:
			return fmt.Errorf("GET /info answers %d", e.Status)
		}
	}
}

// launch runs the start command and waits until the hub answers.
func (h *hubUnderTest) launch(ctx context.Context) (err error) {
	if !h.announces && h.probe(ctx, 0) == nil {
		return fmt.Errorf("something already answers at %s, so the suite would not test the hub that --start runs",
			h.env.URL)
	}
	process, err := launch.Start(h.start)
	if err != nil {
		return fmt.Errorf("--start: %w", err)
	}
	h.process = process
	if err := h.waitUntilUp(ctx); err != nil {
		return fmt.Errorf("the hub that --start runs is not up: %w; %s", err, h.process.State())
	}
	return nil
}

func (h *hubUnderTest) waitUntilUp(ctx context.Context) error {
	deadline := time.Now().Add(slacksToStart * h.slack)
	for {
		problem := errors.New(`it printed no line with "listening on <URL>", and --hub is not given`)
		if h.announces && h.process.URL() != "" {
			if err := h.connect(h.process.URL()); err != nil {
				return err
			}
		}
		if !h.announces || h.process.URL() != "" {
			if problem = h.probe(ctx, 0); problem == nil || isTLSProblem(problem) {
				return nil // the preflight explains a TLS problem, and waiting would not mend it
			}
		}
		if ctx.Err() != nil || time.Now().After(deadline) || h.process != nil && h.process.Ended(h.announces) {
			return problem
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (h *hubUnderTest) canRestart() bool { return h.start != "" || h.restartCommand != "" }

// restart kills the hub and brings it back. After a failure the hub is gone for good.
func (h *hubUnderTest) restart(ctx context.Context) (err error) {
	defer func() { h.gone = cmp.Or(h.gone, err) }()
	if h.start == "" {
		ctx, cancel := context.WithTimeout(ctx, slacksToStart*h.slack)
		defer cancel()
		if err := launch.Run(ctx, h.restartCommand); err != nil {
			return fmt.Errorf("%s: the --restart command failed: %w", check.NotKilled, err)
		}
		return h.waitUntilUp(ctx)
	}
	h.process.Kill()
	// The hub may be a child of the shell that Kill waited for, and still hold its port and its files.
	h.process.Stop(stopGrace)
	if h.probe(ctx, 0) == nil {
		return fmt.Errorf("%s: it outlived the process group of --start; use --restart for a hub in a container",
			check.NotKilled)
	}
	return h.launch(ctx)
}

// processState says what is known of the hub's process.
func (h *hubUnderTest) processState() string {
	if h.process == nil {
		return ""
	}
	return "\nThe hub's process: " + h.process.State()
}

func (h *hubUnderTest) stop() {
	if h.client != nil {
		h.client.Close()
	}
	if h.process != nil {
		h.process.Stop(stopGrace)
	}
}

func isDialProblem(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "dial"
}
