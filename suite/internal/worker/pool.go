package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/launch"
)

// cleanupGrace is how long a check that was told to stop may go on cleaning up.
const cleanupGrace = 5 * time.Second

// Pool starts workers as they are needed and reuses them. The zero value is ready, and safe for concurrent use.
type Pool struct {
	mu   sync.Mutex
	idle []*process
	// ending counts the workers that are being ended.
	ending sync.WaitGroup
}

type process struct {
	kind   Kind
	group  *procgroup.Group
	stdin  io.WriteCloser
	notes  chan note
	stderr launch.Tail
}

// Run runs one check in a worker. A worker that gives no outcome makes the check inconclusive, never passed.
func (p *Pool) Run(ctx context.Context, kind Kind, c check.Check, env check.Env, harness check.Harness) *Result {
	w, err := p.take(kind)
	if err != nil {
		return inconclusive("could not start a worker: " + err.Error())
	}
	result := w.run(ctx, c, env, harness)
	if result == nil {
		w.group.Kill()
		for range w.notes { // lets the reader end
		}
		return inconclusive("the worker gave no result\n" + w.stderr.String())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
	return result
}

// Shrink begins to end the idle workers, but for one that can run any check.
func (p *Pool) Shrink() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var kept []*process
	for _, w := range p.idle {
		if w.kind == Normal && kept == nil {
			kept = append(kept, w)
		} else {
			p.ending.Go(w.group.Kill)
		}
	}
	p.idle = kept
}

// Close ends the idle workers.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle {
		p.ending.Go(w.group.Kill)
	}
	p.ending.Wait()
	p.idle = nil
}

// take replaces an idle worker that does not serve, so that there are never more workers than checks have run at once.
func (p *Pool) take(kind Kind) (*process, error) {
	w := p.takeIdle(kind)
	if w != nil && w.kind.serves(kind) {
		return w, nil
	}
	if w != nil {
		w.group.Kill()
	}
	return start(kind)
}

// takeIdle prefers the worker of that kind that was used last. It returns nil if none is idle.
func (p *Pool) takeIdle(kind Kind) *process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	chosen := 0
	for i, w := range p.idle {
		if w.kind == kind {
			chosen = i
		}
	}
	w := p.idle[chosen]
	p.idle = slices.Delete(p.idle, chosen, chosen+1)
	return w
}

func start(kind Kind) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &process{kind: kind, notes: make(chan note)}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), roleVariable+"=1")
	cmd.Stderr = &w.stderr
	if w.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	// A group of its own keeps Ctrl-C from the worker, which then cleans up when it is told to.
	if w.group, err = kind.start(cmd); err != nil {
		return nil, err
	}
	go w.read(stdout)
	return w, nil
}

func (w *process) read(stdout io.Reader) {
	defer close(w.notes)
	if err := readNotes(stdout, w.notes); err != nil {
		fmt.Fprintln(&w.stderr, err)
	}
}

func (w *process) run(ctx context.Context, c check.Check, env check.Env, harness check.Harness) *Result {
	// A failed write means that the worker died, which the end of its notes reports.
	tell := func(o order) { _ = json.NewEncoder(w.stdin).Encode(o) }
	tell(order{Check: &c, Env: &env})
	deadline := time.NewTimer(c.Limit(env) + 2*env.Slack + cleanupGrace)
	defer deadline.Stop()
	for stopped := ctx.Done(); ; {
		select {
		case n, open := <-w.notes:
			switch {
			case !open || n.Result != nil:
				return n.Result
			default:
				tell(order{Answer: n.ask(harness)})
			}
		case <-stopped:
			stopped = nil
			tell(order{Cancel: true})
			deadline.Reset(cleanupGrace)
		case <-deadline.C:
			return nil
		}
	}
}

// ask makes the call that a note stands for.
func (n note) ask(harness check.Harness) *answer {
	var a answer
	var err error
	switch {
	case n.Restart:
		a.URL, err = harness.Restart()
	case n.Expose != "":
		a.URL, err = harness.Expose(n.Expose)
	case n.AwaitTurn:
		a.Paced = harness.AwaitTurn(n.Tally)
	case n.Leave != nil:
		harness.Leave(n.Leave)
	default:
		a.Violations, err = harness.Validate(n.Validate)
	}
	if err != nil {
		a.Err = err.Error()
	}
	return &a
}
