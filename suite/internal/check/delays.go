package check

import (
	"slices"
	"sync"
	"time"
)

// harmlessDelay is no more than a busy hub takes for an answer, which every check allows for.
const harmlessDelay = 150 * time.Millisecond

// A delay is a time for which a request was held back: by the run's pace, or after a 429 or a 503.
type delay struct {
	from, to time.Time
	refused  bool
}

func anyDelay(delay) bool       { return true }
func afterRefusal(d delay) bool { return d.refused }

type delays struct {
	mu   sync.Mutex
	past []delay
}

// Delayed records that a request was held back from then until now.
func (t *T) Delayed(from time.Time, refused bool) {
	t.delays.mu.Lock()
	defer t.delays.mu.Unlock()
	t.delays.past = append(t.delays.past, delay{from, time.Now(), refused})
}

// within returns for how much of the last span of time some request was held back.
func (d *delays) within(span time.Duration, counts func(delay) bool) (total time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	slices.SortFunc(d.past, func(a, b delay) int { return a.from.Compare(b.from) })
	counted := time.Now().Add(-span)
	for _, each := range d.past {
		if counts(each) && each.to.After(counted) {
			total += min(each.to.Sub(each.from), each.to.Sub(counted))
			counted = each.to
		}
	}
	return total
}

// NeedUndelayed is for a time that has just been measured, and found to be long enough. It ends the check if that
// may be only because its requests were held back: a hub that is early would then pass.
func NeedUndelayed(measured, least time.Duration) {
	t := current.Load()
	held := t.delays.within(measured, anyDelay)
	if held > harmlessDelay && measured-held < least*3/4 {
		t.Hindered("a rate limit held requests back for %v while the check timed %v, so it cannot tell "+
			"whether the hub is early; raise the limit for the suite", held.Round(time.Millisecond), least)
	}
}
