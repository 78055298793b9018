package hub

import (
	"net/http"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// The clock moves only so often in one check, since it has an end.
const untilEventsExpire, mostClockMoves = 100 * day, 40

// expectLettersToOutlastEvents sends a hub more events than it has room for, and lets them grow old whenever it is
// full. What it keeps of an event that it has dropped, by right or by mistake, then adds up.
func expectLettersToOutlastEvents(hub *Hub) {
	withRoom := func(a *Answer) *Answer {
		hub.OnlyIf(!isFull(a))
		return a
	}
	hub.Advance(untilEventsExpire)
	old := newWitnesses(hub, withRoom)
	moves, regained := 0, false
	// ageing takes a step again, after the events in the log have expired.
	ageing := func(take step) step {
		return func() (int, *Answer) {
			bytes, a := take()
			if !isFull(a) || moves == mostClockMoves {
				return bytes, a
			}
			moves++
			hub.Advance(untilEventsExpire)
			bytes, a = take()
			regained = regained || a.Succeeded()
			return bytes, a
		}
	}
	send := func(take step) int {
		taken, refusal := untilRefused(hub, ageing(take))
		needFullIfFailing(refusal)
		old.expectKept("the hub was full, and its events grew old")
		return taken
	}
	events, letters := send(bulkOfEvents(hub, "id").add)+send(bulkOfEvents(hub, "subject").add), 0
	hub.OnlyIf(regained)
	if hub.HasEconomics() {
		moves = 0
		hub.Advance(untilEventsExpire)
		letters = send(skipEach(hub.Adopt(withRoom(hub.TrySubscribe()))))
	}
	hub.Say("the hub took %d events, and then %d dead letters", events, letters)
}

// skipEach makes large dead letters. They are never listed, since one page of them may be gigabytes.
func skipEach(sub *Subscription) step {
	events := bulkOfEvents(sub.Hub, "data")
	var bytes int
	var pending Cursor // a skip that the hub had no room for leaves its event
	return func() (int, *Answer) {
		if pending == "" {
			var emitted *Answer
			if bytes, emitted = events.add(); emitted.Status != http.StatusCreated {
				return bytes, emitted
			}
			pending = Receipt(emitted).Seq
		}
		skip := sub.TrySkip(pending)
		if skip.Succeeded() {
			pending = ""
		}
		return bytes, skip
	}
}
