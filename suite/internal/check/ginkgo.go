package check

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
)

// Host runs a tree of specs: a worker of `conformance run`, or `go test`.
type Host interface {
	Harness
	// Begin says which check the current spec is, and what it runs against. The context may stop it early.
	Begin() (context.Context, Check, Env)
	// Stop may fail the spec as soon as its check has ended, so that Ginkgo shows the line at which it did.
	Stop(outcome Outcome, fail func(message string))
	// End gets the whole outcome when the spec's body is over, and may still fail or skip the spec.
	End(outcome Outcome)
}

// current is the check whose body is running. Ginkgo runs one spec at a time in a process.
var current atomic.Pointer[T]

type hostKey struct{}

// RunSpecs is Ginkgo's, for a tree of checks.
func RunSpecs(t ginkgo.GinkgoTestingT, description string, host Host, args ...any) {
	formatPlainly()
	gomega.RegisterFailHandler(func(message string, _ ...int) {
		t := current.Load()
		t.Blocked(t.check.Requires, restate(message))
	})
	around := ginkgo.AroundNode(func(ctx context.Context, body func(context.Context)) {
		defer func() {
			if t := current.Load(); t != nil {
				t.finish(recover())
			}
		}()
		body(context.WithValue(ctx, hostKey{}, host))
	})
	ginkgo.RunSpecs(t, description, append(args, around)...)
}

// Begin starts the check of the spec whose context this is. A spec calls it first, and once.
func Begin(spec context.Context) *T {
	host := spec.Value(hostKey{}).(Host)
	ctx, c, env := host.Begin()
	limit := c.Limit(env)
	tooLong := fmt.Errorf("the check did not end within %v; a slow hub needs a larger --slack", limit)
	limited, release := context.WithTimeoutCause(ctx, limit, tooLong)
	ginkgo.DeferCleanup(release)
	t := newT(limited, c, env, host)
	t.run = ctx
	context.AfterFunc(spec, func() { t.cancel(context.Cause(spec)) })
	current.Store(t)
	return t
}

func newT(ctx context.Context, c Check, env Env, host Host) *T {
	id := fnv.New64a()
	id.Write([]byte(c.ID))
	t := &T{
		Env: env, Harness: host, host: host, check: c, started: time.Now(), stalls: &stalls{}, delays: &delays{},
		Rand:   rand.New(rand.NewPCG(uint64(env.Seed), id.Sum64())),
		Unique: NewUnique(env.Run),
	}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.stalls.watch(t.ctx)
	return t
}

// Under returns a Gomega for a step of the set-up: what fails there breaks the requirement named.
func (t *T) Under(requirement string) gomega.Gomega {
	return gomega.NewGomega(func(message string, _ ...int) { t.Blocked(requirement, restate(message)) })
}

// stop ends the check and unwinds the calling goroutine.
func (t *T) stop(kind Ending, blockedBy, message string) {
	t.mu.Lock()
	e := &ending{t: t, kind: kind, blockedBy: blockedBy, message: message, culprit: t.culprit}
	t.mu.Unlock()
	if t.casesRunning.Load() > 0 {
		panic(e) // for Cases to weigh against the others
	}
	if t.end(e) && t.parent == nil {
		t.host.Stop(t.Outcome(), func(message string) { ginkgo.Fail(message, framesToSpec()) })
	}
	panic("the check has ended")
}

// framesToSpec counts the calls between its caller and the file of the spec, which is the line worth showing.
func framesToSpec() int {
	for skip := 1; ; skip++ {
		_, file, _, ok := runtime.Caller(skip)
		if !ok {
			return 0
		}
		if strings.Contains(file, "/suite/hub/") || strings.Contains(file, "/suite/target/") {
			return skip - 1
		}
	}
}

// attempt reports whether fn returned, and did not end the check or panic.
func (t *T) attempt(fn func()) (returned bool) {
	defer func() { t.recovered(recover()) }()
	fn()
	return true
}

// recovered makes a panic the ending of a check that had none: a mistake of ours must not count against a hub.
func (t *T) recovered(problem any) {
	if e, ok := problem.(*ending); ok {
		e.t.end(e)
	} else if problem != nil && t.ctx.Err() == nil {
		t.end(&ending{kind: Inconclusive, message: fmt.Sprintf("the check panicked: %v\n%s", problem, debug.Stack())})
	}
}

// finish runs when the spec's body has returned or panicked, and before its cleanups.
func (t *T) finish(problem any) {
	t.recovered(problem)
	t.end(&ending{kind: Held})
	t.goroutines.Wait()
	current.Store(nil)

	outcome := t.Outcome()
	if !outcome.Ending.Blameless() {
		for _, note := range t.notes {
			if text := note(); text != "" {
				outcome.Message += "\n" + text
			}
		}
	}
	t.host.End(outcome)
}
