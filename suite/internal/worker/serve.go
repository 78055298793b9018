// Package worker runs checks in copies of the running program, since Ginkgo runs one spec at a time in a process.
//
// The parent writes JSON lines to a worker's standard input, so that no token shows in a command line or an
// environment. The worker answers on its standard output, which it shares with Ginkgo: see notes.go.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const roleVariable = "WAKESPEC_WORKER"

// order is a line from the parent: a check to run, the end of that check, or the answer to a call.
type order struct {
	Check  *check.Check `json:",omitempty"`
	Env    *check.Env   `json:",omitempty"`
	Cancel bool         `json:",omitempty"`
	Answer *answer      `json:",omitempty"`
}

type answer struct {
	URL, Err   string
	Violations []check.Violation
	Paced      bool
}

// Asked reports whether this process was started as a worker.
func Asked() bool { return os.Getenv(roleVariable) != "" }

// Serve runs the checks that the parent names until standard input ends, as it also does when the parent dies.
// It is given the function that declares each role's tree.
func Serve(trees map[string]func()) {
	os.Unsetenv(roleVariable) // a target or a probe may be this same program
	// There are more workers than cores, and each mostly waits. Further threads would only wake each other.
	runtime.GOMAXPROCS(1)
	parent := &parent{notes: newNoteWriter(os.Stdout), answers: make(chan answer, 1)}
	var running sync.WaitGroup
	cancel := context.CancelCauseFunc(func(error) {})
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			break
		}
		switch {
		case o.Answer != nil:
			parent.answers <- *o.Answer
		case o.Cancel:
			cancel(errStopped)
		default:
			limitGarbage(o.Env.Allowance)
			ctx, cancelThis := context.WithCancelCause(context.Background())
			cancel = cancelThis
			running.Go(func() {
				defer cancelThis(nil)
				job := &job{parent: parent, ctx: ctx, check: *o.Check, env: *o.Env}
				parent.notes.sendResult(job.run(trees))
			})
		}
	}
	cancel(errStopped)
	close(parent.answers)
	running.Wait()
}

// limitGarbage has the collector work harder where a hub floods a check, whose memory garbage would then triple.
// The check holds each answer about twice.
func limitGarbage(allowance check.Allowance) {
	const ofAnyWorker, forATarget = 12 << 20, 64 << 20
	debug.SetMemoryLimit(ofAnyWorker + 2*cmp.Or(allowance.Bytes, forATarget))
}

var errStopped = errors.New("the run was stopped")

// parent is the harness, as a check in a worker sees it.
type parent struct {
	mu      sync.Mutex
	notes   *noteWriter
	answers chan answer
}

func (p *parent) Expose(address string) (string, error) {
	a, err := p.call(note{Expose: address})
	return a.URL, err
}

func (p *parent) Restart() (string, error) {
	a, err := p.call(note{Restart: true})
	return a.URL, err
}

func (p *parent) Validate(exchanges []*check.Exchange) ([]check.Violation, error) {
	a, err := p.call(note{Validate: exchanges})
	return a.Violations, err
}

// AwaitTurn lets every request go once the parent is gone, so that the check can clean up.
func (p *parent) AwaitTurn(tally check.Tally) bool {
	a, _ := p.call(note{AwaitTurn: true, Tally: tally})
	return a.Paced
}

func (p *parent) Leave(paths []string) { _, _ = p.call(note{Leave: paths}) }

func (p *parent) call(n note) (answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes.send(n)
	a, open := <-p.answers
	switch {
	case !open:
		return a, errStopped
	case a.Err != "":
		return a, errors.New(a.Err)
	}
	return a, nil
}
