package runner

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	// A hub counts as limited once so many requests were refused within a step, and they were such a share of those
	// sent. Fewer are a hiccup, which each request waits out by itself.
	refusalsToPace = 20
	shareToPace    = 0.3
	step           = time.Second
	// A step of a paced run lasts until it has so many requests. Among fewer, one refusal would look like a limit.
	leastInStep = 20

	// Rates are requests per second.
	firstRate, leastRate = 50, 2

	// A limit may be on connections as well as on requests, so a paced run has few.
	mostConnections, leastConnections = 16, 4
	connectionsPerCheck               = 4
	// requestsOfLargestCheck sets the time that a check is given beyond the usual.
	requestsOfLargestCheck = 6000
)

// pacer finds the rate that a hub takes, and gives all the workers their turns at it.
type pacer struct {
	mu sync.Mutex
	// turns is nil until the hub proves to be limited.
	turns *rate.Limiter
	// fixed says that the user has set the rate.
	fixed       bool
	connections int
	// began is closed when the pacing does.
	began chan struct{}

	since time.Time
	tally check.Tally
	// best is the highest rate that was accepted, and ceiling the last that was too high.
	best, ceiling float64
	// calm counts the steps near the ceiling since the last refusal.
	calm int
}

func newPacer(fixedRate float64) *pacer {
	p := &pacer{fixed: fixedRate > 0, connections: mostConnections, began: make(chan struct{}), since: time.Now()}
	if p.fixed {
		p.begin(fixedRate)
	}
	return p
}

func (p *pacer) begin(perSecond float64) {
	p.turns = rate.NewLimiter(rate.Limit(perSecond), 1)
	close(p.began)
}

// awaitTurn is that of a check.Harness.
func (p *pacer) awaitTurn(tally check.Tally) (paced bool) {
	turns := p.count(tally, time.Now())
	if turns != nil {
		time.Sleep(turns.Reserve().Delay())
	}
	return turns != nil
}

func (p *pacer) count(tally check.Tally, now time.Time) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if tally.Paced == (p.turns != nil) {
		p.tally.Accepted += tally.Accepted
		p.tally.Refused += tally.Refused
	}
	refused, sent := p.tally.Refused, p.tally.Refused+p.tally.Accepted
	share := float64(refused) / float64(max(1, sent))
	elapsed := now.Sub(p.since)
	switch {
	case p.turns == nil && refused >= refusalsToPace && share > shareToPace:
		p.begin(firstRate)
	case elapsed < step, p.turns != nil && sent < leastInStep:
		return p.turns
	case p.turns != nil:
		p.adjust(float64(p.tally.Accepted)/elapsed.Seconds(), share)
	}
	p.since, p.tally = now, check.Tally{}
	return p.turns
}

// adjust takes the rate of accepted requests in the last step, and the share that was refused.
func (p *pacer) adjust(accepted, share float64) {
	current := float64(p.turns.Limit())
	next := current
	p.best = max(p.best, accepted)
	if share > 0 {
		p.calm = 0
	}
	switch {
	case share > 0.5:
		p.connections = max(p.connections/2, leastConnections)
		p.ceiling, p.best, next = current, accepted, current/2
	case share > 0:
		// Refusals that no rate prevents must not bring the run to a halt.
		p.ceiling, next = current, max(current*(1-share)*0.9, p.best/2)
	case accepted < 0.7*current: // the checks are not held back by the rate, so a higher one is untried
	case p.ceiling == 0 || current < 0.6*p.ceiling:
		next = current * 1.5
	default: // slowly at first, and then faster, since the refusals may have been for connections and not for the rate
		p.calm++
		next = current * (1 + 0.004*float64(p.calm))
	}
	if !p.fixed {
		p.turns.SetLimit(rate.Limit(max(next, leastRate)))
	}
}

// rate is 0 while the run is not paced.
func (p *pacer) rate() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.turns == nil {
		return 0
	}
	return float64(p.turns.Limit())
}

// limit narrows the room of a run that is paced.
func (p *pacer) limit(r room) room {
	if p.rate() == 0 {
		return r
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.hub = min(r.hub, p.connections/connectionsPerCheck)
	r.connections = p.connections
	return r
}

// extraTime is what a check needs for its turns, beside so many others and if the rate should fall.
func (p *pacer) extraTime(atOnce int) time.Duration {
	perSecond := p.rate()
	if perSecond == 0 {
		return 0
	}
	return time.Duration(requestsOfLargestCheck * float64(atOnce) / min(perSecond, firstRate) * float64(time.Second))
}
