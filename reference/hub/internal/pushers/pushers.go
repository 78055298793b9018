// Package pushers keeps one goroutine running for each subscription that has a webhook,
// so that a slow receiver delays no other.
package pushers

import (
	"context"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/record"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// StorePause is the pause of background work after the store failed.
const StorePause = 500 * time.Millisecond

// Pool is the pushers of one replica.
type Pool struct {
	push   func(ctx context.Context, id string)
	list   func(ctx context.Context, found func(id string)) error
	relist chan struct{}

	mu sync.Mutex
	// leading is the context of Run, and nil while another replica pushes.
	leading context.Context
	// running says of each pusher whether it was wanted again since it started; it may have been about to end.
	running map[string]bool
	group   sync.WaitGroup
}

// New returns a pool that calls push for each subscription that list finds, or that is changed to have a webhook.
func New(push func(context.Context, string), list func(context.Context, func(id string)) error) *Pool {
	return &Pool{push: push, list: list, relist: make(chan struct{}, 1), running: map[string]bool{}}
}

// Changed passes on a change of the store. It does not block.
func (p *Pool) Changed(change record.Change) {
	if change.Pushing {
		p.start(change.Subscription)
	}
	if change.Unknown {
		select {
		case p.relist <- struct{}{}:
		default:
		}
	}
}

// Run pushes until ctx ends, and returns when every pusher has.
func (p *Pool) Run(ctx context.Context) {
	p.mu.Lock()
	p.leading = ctx
	p.mu.Unlock()
	for ctx.Err() == nil {
		if err := p.list(ctx, p.start); err != nil {
			delay.Sleep(ctx, StorePause)
			continue
		}
		select {
		case <-ctx.Done():
		case <-p.relist:
		}
	}
	p.mu.Lock()
	p.leading = nil
	p.mu.Unlock()
	p.group.Wait()
}

func (p *Pool) start(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx := p.leading
	if ctx == nil {
		return
	}
	_, started := p.running[id]
	p.running[id] = started
	if started {
		return
	}
	p.group.Go(func() {
		p.push(ctx, id)
		p.mu.Lock()
		again := p.running[id]
		delete(p.running, id)
		p.mu.Unlock()
		if again {
			p.start(id)
		}
	})
}
