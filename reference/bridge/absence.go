package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// pagesBetweenSaves bounds what a crash in a long catch-up has to read again.
const pagesBetweenSaves = 50

// Absence emits an event when a subject's start event is not followed by its end in time.
// It never waits on its subscription, so no budget or parking can hold it up.
type Absence struct {
	Sink
	Polling
	Reader *client.Client // for the sink's hub; needs no more than a subscriber key
	// Start and End are event types. One that is in both ends a wait and starts the next, as a heartbeat does.
	Start, End []string
	Within     time.Duration
	Type       string
	Backfill   bool // on the very first run, judge the events that are in the log already, too
}

type absenceData struct {
	Started  time.Time `json:"started"`
	Deadline time.Time `json:"deadline"`
	Awaited  []string  `json:"awaited"`
	Ended    time.Time `json:"ended,omitzero"`
}

// Run watches until ctx ends, or until the hub refuses it. It waits out an outage.
func (a Absence) Run(ctx context.Context) error {
	a.Start, a.End = sortedSet(a.Start), sortedSet(a.End)
	if err := a.check(); err != nil {
		return err
	}
	a.warnOfSource(a.Source)
	file, err := openState[absenceState](a.Polling, a.rule())
	if err != nil {
		return err
	}
	defer file.close()
	run := &absenceRun{Absence: a, file: file, state: &file.State}
	return a.repeat(ctx, a.Sink, func() (time.Time, error) { return run.pass(ctx) })
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func (a Absence) types() []string { return sortedSet(slices.Concat(a.Start, a.End)) }

func (a Absence) check() error {
	switch {
	case len(a.Start) == 0 || len(a.End) == 0:
		return errors.New("an absence needs the type of its start and of its end")
	case a.Within <= 0:
		return errors.New("the time within which the end has to come must be above 0")
	case a.Reader == nil:
		return errors.New("an absence needs a client to read with")
	case slices.Contains(a.types(), a.Type):
		return fmt.Errorf("the alarm needs a type of its own: %.80q is a start or an end", a.Type)
	}
	for _, eventType := range append(a.types(), a.Type) {
		if err := checkType(eventType); err != nil {
			return err
		}
	}
	return nil
}

// rule names what the bridge watches for. It is part of each alarm's id, so it never changes.
func (a Absence) rule() string {
	return digest("absence", strings.Join(a.Start, ","), strings.Join(a.End, ","), a.Within.String(), a.Type)
}

type absenceRun struct {
	Absence
	file  *stateFile[absenceState]
	state *absenceState
	// saved and acked are how far the state file and the hub are known to be.
	saved, acked      client.Cursor
	announced, warned bool
}

// pass reads to the end of the log and only then judges. It returns the next deadline.
func (r *absenceRun) pass(ctx context.Context) (next time.Time, err error) {
	if err := r.subscribe(ctx); err != nil {
		return next, err
	}
	// Whatever reached the hub before this moment is among what is read next.
	began := time.Now()
	if err := r.catchUp(ctx); err != nil {
		return next, err
	}
	if !r.announced {
		r.log().Info("caught up", "subscription", r.state.Subscription, "open", len(r.state.Open))
		r.announced = true
	}
	next = r.state.expire(r.Within, began)
	if len(r.state.Late) == 0 {
		return next, nil
	}
	for len(r.state.Late) > 0 && err == nil {
		if err = r.emitOnce(ctx, r.alarm(r.state.Late[0]), briefly); err == nil {
			r.state.Late = r.state.Late[1:]
		}
	}
	if err := r.file.save(); err != nil {
		return next, err
	}
	if err != nil {
		return next, hubError{fmt.Errorf("emit %s: %w", r.Type, err)}
	}
	return next, nil
}

func (r *absenceRun) subscribe(ctx context.Context) error {
	if r.state.Subscription != "" {
		return nil
	}
	if r.state.Name == "" {
		r.state.Name = "absence-" + rand.Text()
		if err := r.file.save(); err != nil {
			return err
		}
	}
	request := client.NewSubscription{Filter: client.Filter{Types: r.types()}}
	if r.Backfill {
		request.From = "start"
	}
	hasNames, err := r.Reader.Offers(ctx, "recovery")
	if hasNames {
		request.Name = r.state.Name
	}
	var sub client.Subscription
	if err == nil {
		sub, err = r.Reader.Subscribe(ctx, request)
	}
	if err != nil {
		return r.readError("subscribe", err)
	}
	r.state.Subscription = sub.ID
	return r.file.save()
}

func (r *absenceRun) catchUp(ctx context.Context) error {
	for after, pages := r.state.Cursor, 1; ; pages++ {
		page, err := r.Reader.Pending(ctx, r.state.Subscription, client.Query{After: after, Limit: 1000})
		if code := refusal.In(err).Code; pages == 1 && after != "" && slices.Contains(lostPlace, code) {
			r.log().Warn("the hub has lost the bridge's place, as after a restore; going on from the subscription's")
			after, r.state.Cursor = "", ""
			continue
		} else if err != nil {
			return r.readError("read the subscription "+r.state.Subscription, err)
		}
		for _, event := range page.Events {
			r.warnOfNoSubject(event)
			r.state.note(r.Absence, event, time.Now())
			r.state.Cursor = event.Seq
		}
		if !page.HasMore {
			return r.keepPlace(ctx)
		}
		if page.Cursor == after || page.Cursor == "" {
			return fmt.Errorf("%w: it has more events, but its cursor does not move", client.ErrUnreadable)
		}
		if after = page.Cursor; pages%pagesBetweenSaves == 0 {
			if err := r.keepPlace(ctx); err != nil {
				return err
			}
		}
	}
}

var lostPlace = []string{"invalid_cursor", "not_delivered", "cursor_expired"}

// keepPlace acks only what the state file has, since the hub may then drop it.
func (r *absenceRun) keepPlace(ctx context.Context) error {
	cursor := r.state.Cursor
	if cursor != r.saved {
		if err := r.file.save(); err != nil {
			return err
		}
		r.saved = cursor
	}
	if cursor != r.acked && cursor != "" {
		if _, err := r.Reader.Ack(ctx, r.state.Subscription, cursor); err != nil {
			return r.readError("ack the subscription "+r.state.Subscription, err)
		}
		r.acked = cursor
	}
	return nil
}

func (r *absenceRun) readError(what string, err error) error {
	err = fmt.Errorf("%s: %w", what, err)
	status := refusal.In(err).Status
	switch refused := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case r.state.Subscription == "" && refused:
		return fmt.Errorf("%w\nReading needs a subscriber key: make one with `wake key create subscriber --types %s`, "+
			"and give its token with --read-token or WAKE_READ_TOKEN", err, strings.Join(r.types(), ","))
	case r.state.Subscription != "" && (refused || status == http.StatusNotFound):
		return fmt.Errorf("%w\nWithout it the bridge cannot know which ends it has missed. Read with the key that "+
			"made it; or, if it is gone, remove %s and start with --backfill", err, r.StateFile)
	}
	return hubError{err}
}

func (r *absenceRun) warnOfNoSubject(event client.Event) {
	if event.Subject == "" && !r.warned {
		r.log().Warn("events with no subject all count as one subject", "type", event.Type, "id", event.ID)
		r.warned = true
	}
}

// alarm is a link in its start's chain, so that an agent which asks again after each timeout stops at the depth.
func (a Absence) alarm(late awaited) client.Event {
	link := chain.Link{Correlation: late.Correlation, Depth: late.Depth, MaxDepth: late.MaxDepth}
	data := absenceData{Started: late.Started, Deadline: late.Started.Add(a.Within), Awaited: a.End, Ended: late.Ended}
	return client.Event{
		ID: digest(a.rule(), late.Source, late.ID), Type: a.Type, Subject: late.Subject, Data: toJSON(data),
		Extensions: link.Next(late.Source, late.ID).Extensions(),
	}
}
