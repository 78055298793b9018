package transport

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// Pace makes one client keep to the pace of the whole run. Until a request is refused, that costs nothing.
// A nil Pace holds no request back.
type Pace struct {
	ask     func(check.Tally) (paced bool)
	delayed func(from time.Time, refused bool)

	// asking lets one request at a time ask for a turn, so that a check with many gets no more than one with few.
	asking sync.Mutex

	mu    sync.Mutex
	paced bool
	tally check.Tally
	// saved counts the turns that were taken ahead.
	saved int

	// waitsHeldBack counts the waits that have yet to be sent, or sent again, and waitsDelayed all that ever had.
	waitsHeldBack, waitsDelayed atomic.Int64
}

// NewPace takes the harness's AwaitTurn, and what is told of each delay.
func NewPace(paced bool, ask func(check.Tally) bool, delayed func(from time.Time, refused bool)) *Pace {
	return &Pace{ask: ask, delayed: delayed, paced: paced}
}

// awaitTurn reports whether the request goes by the run's pace.
func (p *Pace) awaitTurn(ctx context.Context, r Request) (paced bool) {
	if p == nil {
		return false
	}
	p.mu.Lock()
	paced, refused, saved := p.paced, p.tally.Refused > 0, p.saved > 0
	p.saved = max(p.saved-1, 0)
	p.mu.Unlock()
	if saved || !paced && !refused {
		return false
	}
	defer p.holdBack(r, false)()
	return p.takeTurn(ctx)
}

func (p *Pace) takeTurn(ctx context.Context) (paced bool) {
	p.asking.Lock()
	defer p.asking.Unlock()
	if ctx.Err() != nil {
		return false
	}
	p.mu.Lock()
	tally := p.tally
	p.tally = check.Tally{}
	p.mu.Unlock()

	paced = p.ask(tally)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paced = paced
	return paced
}

// Save takes the turns of the next n requests ahead, so that they can leave at the same moment.
func (p *Pace) Save(ctx context.Context, n int) {
	p.mu.Lock()
	paced := p.paced
	p.mu.Unlock()
	if !paced {
		return
	}
	for range n {
		p.takeTurn(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.saved = n
}

// tellingRefusals is how many refusals of one request say that the pace is too high. A request that gets more may
// be refused at any pace, and would slow the whole run to a crawl.
const tellingRefusals = 3

func (p *Pace) count(r Request, e *check.Exchange, paced bool) {
	if p == nil || e.Status == 0 || e.Refused() && r.refusals >= tellingRefusals {
		return
	}
	if r.HalfClose {
		return // a hub may answer 503 to a client that seems to have left, at any pace
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paced && !paced {
		return // it was sent out of turn, and says nothing about the pace
	}
	p.tally.Paced = paced
	if e.Refused() {
		p.tally.Refused++
	} else {
		p.tally.Accepted++
	}
}

// holdBack notes that a request is held back until the function returned is called.
func (p *Pace) holdBack(r Request, refused bool) (release func()) {
	if p == nil {
		return func() {}
	}
	from, waits := time.Now(), int64(0)
	if strings.Contains(r.Target, "/wait?") && !strings.HasSuffix(r.Target, "=0") {
		waits = 1
	}
	p.waitsHeldBack.Add(waits)
	return func() {
		p.delayed(from, refused)
		p.waitsDelayed.Add(waits)
		p.waitsHeldBack.Add(-waits)
	}
}

// WaitsStayDuring calls pause, and reports whether all the waits that were begun were at the hub for all that time.
func (p *Pace) WaitsStayDuring(pause func()) bool {
	before := p.waitsDelayed.Load()
	pause()
	return p.waitsHeldBack.Load() == 0 && p.waitsDelayed.Load() == before
}

// ThrottledError says that the hub kept asking for a later try.
type ThrottledError struct{ Status int }

func (e *ThrottledError) Error() string {
	return fmt.Sprintf("the hub, or a proxy, kept answering %d, or asked for a longer pause than --slack allows",
		e.Status)
}

// The pause after a refusal with no Retry-After doubles from the first to the last.
const firstPause, lastPause = 50 * time.Millisecond, time.Second

// Patiently calls send until it gets neither 429 nor 503. It pauses as Retry-After asks, for up to budget in all.
func (c *Client) Patiently(ctx context.Context, r Request, budget time.Duration,
	send func(Request) (*check.Exchange, error)) (*check.Exchange, error) {
	for backoff := firstPause; ; backoff = min(2*backoff, lastPause) {
		e, err := send(r)
		if !e.Refused() {
			return e, err
		}
		r.refusals++
		pause := max(httpfield.RetryAfter(e.ResponseHeader), backoff)
		if budget -= pause; budget < 0 {
			return e, &ThrottledError{e.Status}
		}
		release := c.Pace.holdBack(r, true)
		select {
		case <-time.After(pause):
			release()
		case <-ctx.Done():
			release()
			return e, context.Cause(ctx)
		}
	}
}
