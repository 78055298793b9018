package bridge

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

// Timer emits an event at each time of a cron expression. Of the ticks that it has missed, it emits the last.
type Timer struct {
	Sink
	// Interval is the longest that it goes without a look at the clock, which moves on while a machine is asleep.
	Polling
	Cron string
	Zone string // a name from the IANA database, or Local; empty for UTC
	Type string
}

type timerState struct {
	Done time.Time `json:"done"` // no tick up to here is owed
}

type tickData struct {
	Cron      string    `json:"cron"`
	Zone      string    `json:"zone"`
	Scheduled time.Time `json:"scheduled"`
	// MissedSince is the first of the earlier ticks that this event stands for.
	MissedSince time.Time `json:"missed_since,omitzero"`
}

// Run ticks until ctx ends, or until the hub refuses an event. It waits out an outage.
func (t Timer) Run(ctx context.Context) error {
	t.Cron, t.Zone = oneLine(t.Cron), cmp.Or(strings.TrimSpace(t.Zone), "UTC")
	ticks, err := parseSchedule(t.Cron, t.Zone)
	if err := cmp.Or(err, checkType(t.Type)); err != nil {
		return err
	}
	t.warnOfSource(t.Source)
	file, err := openState[timerState](t.Polling, digest("timer", t.Cron, t.Zone, t.Type))
	if err != nil {
		return err
	}
	defer file.close()
	announced := false
	return t.repeat(ctx, t.Sink, func() (time.Time, error) {
		err := t.catchUp(ctx, ticks, file, time.Now())
		next := ticks.next(file.State.Done)
		if err == nil && !announced {
			t.log().Info("waiting", "next", next.In(ticks.zone).Format(time.RFC3339))
			announced = true
		}
		return next, err
	})
}

// catchUp emits the newest tick that is owed, if any is.
func (t Timer) catchUp(ctx context.Context, ticks schedule, file *stateFile[timerState], now time.Time) error {
	done := &file.State.Done
	// A clock that was far ahead must not silence the timer. The hub drops the ticks that come again.
	if now = now.UTC(); done.IsZero() || done.After(now) {
		*done = now
		return file.save()
	}
	first := ticks.next(*done)
	if first.After(now) {
		return nil
	}
	tick := ticks.last(first, now)
	data := tickData{Cron: t.Cron, Zone: t.Zone, Scheduled: tick.In(ticks.zone)}
	if first.Before(tick) {
		data.MissedSince = first.In(ticks.zone)
	}
	instant := tick.Format(time.RFC3339)
	// With the type in the id, timers that share a key do not take each other's ticks for repeats.
	event := client.Event{ID: t.Type + "@" + instant, Type: t.Type, Time: instant, Data: toJSON(data)}
	if err := t.emitOnce(ctx, event, briefly); err != nil {
		return hubError{fmt.Errorf("emit the tick of %s: %w", instant, err)}
	}
	*done = tick
	return file.save()
}
