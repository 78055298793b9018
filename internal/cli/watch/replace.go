package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	lookLimit = 10 * time.Second
	pageSize  = 1000
)

// watchOwn watches the subscription that wake remembers, and replaces it if the hub loses it, as in a restore.
// A hub answers for a lost subscription as for a deleted one. But only a hub that has been away can have lost one.
func (o *Options) watchOwn(ctx context.Context, stdout io.Writer) error {
	saved, unlock, err := o.remember(ctx)
	if o.Once && errors.Is(err, errInUse) {
		o.Log.Print("another `wake watch` on this machine has the subscription, so this job leaves the work to that")
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	for {
		contact := &contact{next: o.Owner.Transport}
		token := cmp.Or(saved.Token, o.Token)
		leased := o.needsLeasedCommand(ctx, saved)
		if leased {
			token = o.Token
		}
		hub := o.Owner.WithToken(token)
		hub.Transport = contact
		w := o.newWatcher(hub, saved.ID, saved.Token)
		if leased {
			w.Agent = o.leasedCommand(saved)
		}
		run := w.Agent
		w.Agent = func(ctx context.Context, ping client.Ping) error {
			defer saved.look(ctx, hub)
			return run(ctx, ping)
		}
		ended := o.watch(ctx, stdout, w)
		accepted, wasAway := contact.last()
		if !HasStatus(ended, http.StatusUnauthorized, http.StatusNotFound) {
			return ended
		}
		// Only its owner can tell a subscription that is gone from a token that was revoked.
		switch err := o.lookAsOwner(ctx, saved.ID); {
		case err == nil && saved.seen.Name != "":
			return saved.takenOver()
		case !HasStatus(err, http.StatusNotFound):
			return ended
		}
		if !wasAway {
			// The refusal is left out, because its 401 would draw advice about tokens.
			return fmt.Errorf("subscription %s is gone: it was deleted, or lost in a restore.\n"+
				"Start the watcher again for a new one, which gets the events from then on", textsafe.Line(saved.ID))
		}
		o.Log.Printf("the hub is back without subscription %s, as after a restore; a new one goes on where it stopped",
			textsafe.Line(saved.ID))
		if saved, err = o.replace(ctx, saved, accepted); err != nil {
			return err
		}
		if err := o.stopPushes(ctx, saved.seen); err != nil {
			return err
		}
	}
}

// look keeps the cursor and the limits up to date. Older ones do no more harm than to repeat events.
func (s *ownSubscription) look(ctx context.Context, hub *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	if sub, err := hub.Subscription(ctx, s.ID); err == nil {
		s.seen = sub
	}
}

func (o *Options) lookAsOwner(ctx context.Context, id string) error {
	_, err := o.lookAs(ctx, o.Owner, id)
	return err
}

func (o *Options) lookAs(ctx context.Context, caller *client.Client, id string) (client.Subscription, error) {
	return untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Subscription, error) {
		return caller.Subscription(ctx, id)
	})
}

// replace subscribes from the start, because the head has moved past the events that came since the hub is back.
func (o *Options) replace(ctx context.Context, lost ownSubscription, lastContact time.Time) (ownSubscription, error) {
	request := client.NewSubscription{Filter: client.Filter{Types: o.Types}, From: "start", Settings: limitsOf(lost.seen)}
	if lost.seen.Name != "" { // then its filter may say more than --types
		request.Name, request.Filter = lost.seen.Name, lost.seen.Filter
	}
	sub, err := o.findOrCreate(ctx, request, false)
	if err == nil && sub.Repeat {
		sub, err = o.adopt(ctx, sub)
	}
	if err != nil {
		return lost, err
	}
	hub := o.Owner.WithToken(cmp.Or(sub.Token, o.Token))
	if err := o.advance(ctx, hub, &sub, lost.seen.Cursor, lastContact); err != nil {
		o.discard(ctx, sub)
		return lost, fmt.Errorf("move a new subscription to where the lost one stopped: %w", err)
	}
	return o.save(ctx, lost.path, sub)
}

func limitsOf(sub client.Subscription) client.Settings {
	if sub.State == "" { // the hub has no economics
		return client.Settings{}
	}
	limits := client.Settings{
		BatchWindowS: &sub.BatchWindowS, MinIntervalS: &sub.MinIntervalS, Budget: &sub.Budget, ParkAfter: &sub.ParkAfter,
	}
	if sub.LeaseS > 0 || sub.Name != "" { // or else the default, which depends on the delivery
		limits.LeaseS = &sub.LeaseS
	}
	return limits
}

// advance acks up to a cursor of the lost subscription, which a restored log puts before every new event.
// A hub takes an ack only for events that were read, so it reads as far as the hub asks.
func (o *Options) advance(ctx context.Context, hub *client.Client, sub *client.Subscription,
	to client.Cursor, lastContact time.Time) error {
	for after := sub.Cursor; ; {
		page, err := untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Page, error) {
			return hub.Pending(ctx, sub.ID, client.Query{After: after, Limit: pageSize})
		})
		if err != nil {
			return err
		}
		// A hub that was emptied gives positions again, so the cursor would pass over new events.
		if after == sub.Cursor && len(page.Events) > 0 && isAfter(page.Events[0], lastContact) {
			return nil
		}
		if len(page.Events) == 0 && !page.HasMore && after == sub.Cursor {
			return nil
		}
		acked, err := untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Subscription, error) {
			return hub.Ack(ctx, sub.ID, to)
		})
		switch {
		case err == nil:
			sub.Cursor = acked.Cursor
			return nil
		case hasCode(err, "invalid_cursor"): // this is another log
			return nil
		case !hasCode(err, "not_delivered") || page.Cursor == after:
			return err
		}
		after = page.Cursor
	}
}

func isAfter(event client.Event, moment time.Time) bool {
	happened, err := time.Parse(time.RFC3339, event.Time)
	return err == nil && happened.After(moment)
}

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Code == code
}
