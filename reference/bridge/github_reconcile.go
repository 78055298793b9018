package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const (
	// A delivery can take minutes to appear in the list, so each pass looks this far behind the newest one that it has seen.
	lateness = 30 * time.Minute
	// After so many more deliveries that could not be fetched the trouble is GitHub's, and the pass ends.
	maxFetchFailures = 5
)

// errSomeLeft is no reason to back off: one bad delivery must not slow down those that follow.
var errSomeLeft = errors.New("some deliveries are left for later")

type reconcileState struct {
	Since     time.Time `json:"since,omitzero"`    // every delivery before this is dealt with
	Handled   []string  `json:"handled,omitempty"` // as are these later ones
	NotBefore time.Time `json:"not_before,omitzero"`
}

type reconciler struct {
	*GitHub
	api       *deliveriesAPI
	file      *stateFile[reconcileState]
	patience  time.Duration
	etag      string
	unfetched map[string]bool // in an earlier pass
	refused   map[string]bool // by the hub; tried again after a restart, which may bring another key
}

// Reconcile emits the hook's deliveries that this bridge has not dealt with, until ctx ends. It does not trust their
// status, because a relay may have answered in its place. With no state yet, it goes back to since,
// or as far as GitHub remembers if that is zero.
func (g *GitHub) Reconcile(ctx context.Context, hook GitHubHook, polling Polling, since time.Time) error {
	g.warnOfSource(g.Source)
	api, err := newDeliveriesAPI(hook)
	if err != nil {
		return err
	}
	file, err := openState[reconcileState](polling, api.list.String())
	if err != nil {
		return err
	}
	defer file.close()
	if file.State.Since.IsZero() {
		file.State.Since = since
	}
	api.notBefore = file.State.NotBefore
	r := &reconciler{GitHub: g, api: api, file: file, patience: forever, unfetched: map[string]bool{}, refused: map[string]bool{}}
	if polling.Once {
		r.patience = briefly
		return r.pass(ctx)
	}
	for backoff := polling.Interval; ; {
		err := r.pass(ctx)
		if backoff = polling.backoff(backoff, err); errors.Is(err, errRateLimited) || errors.Is(err, errSomeLeft) {
			backoff = polling.Interval
		}
		pause := max(backoff, time.Until(api.notBefore))
		if err != nil && ctx.Err() == nil {
			g.log().Error("could not reconcile with GitHub", "error", err, "retry_in", pause.Round(time.Millisecond))
		}
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

func (r *reconciler) pass(ctx context.Context) error {
	l, err := r.api.attemptsSince(ctx, r.file.State.Since, r.etag)
	if errors.Is(err, errNotFound) {
		err = fmt.Errorf("%w for %s: check the name and the webhook's id, and that the token may read webhooks", err, r.api.list.Path)
	}
	if err == nil && l.unchanged {
		return nil
	}
	r.etag = ""
	if err == nil {
		err = r.catchUp(ctx, l.attempts)
	}
	if err == nil {
		r.etag = l.etag
	}
	r.file.State.NotBefore = r.api.notBefore
	return errors.Join(err, r.file.save())
}

// catchUp forwards what is new, oldest first, and records how far it got.
func (r *reconciler) catchUp(ctx context.Context, attempts []attempt) error {
	slices.Reverse(attempts)
	slices.SortStableFunc(attempts, func(a, b attempt) int { return a.DeliveredAt.Compare(b.DeliveredAt) })
	handled := map[string]bool{}
	for _, guid := range r.file.State.Handled {
		handled[guid] = true
	}
	defer r.advance(attempts, handled)

	var errs []error
	fetchFailures := 0
	for _, a := range attempts {
		if handled[a.GUID] = handled[a.GUID] || a.Event == "ping" || r.wasReceived(a.GUID); handled[a.GUID] || r.refused[a.GUID] {
			continue
		}
		d, err := r.api.delivery(ctx, a)
		if err != nil {
			errs = append(errs, fmt.Errorf("fetch delivery %.80q: %w", a.GUID, err))
			if !r.unfetched[a.GUID] {
				r.unfetched[a.GUID] = true
				fetchFailures++
			}
			if fetchFailures == maxFetchFailures || errors.Is(err, errRateLimited) || ctx.Err() != nil {
				return errors.Join(errs...)
			}
			continue
		}
		_, err = r.forward(ctx, d, r.patience)
		if handled[a.GUID] = err == nil; err == nil {
			continue
		}
		err = fmt.Errorf("emit delivery %s: %w", a.GUID, err)
		if status := refusal.In(err).Status; status != http.StatusForbidden && status != http.StatusBadRequest {
			return errors.Join(append(errs, err)...)
		}
		// A key may allow only some of the hook's events, and the others must not hold those up.
		r.refused[a.GUID] = true
		errs = append(errs, err)
	}
	if len(errs) > 0 {
		return fmt.Errorf("%w: %w", errSomeLeft, errors.Join(errs...))
	}
	return nil
}

// advance moves Since up, but never past a delivery that is not dealt with, and forgets what lies before it.
func (r *reconciler) advance(attempts []attempt, handled map[string]bool) {
	if len(attempts) == 0 {
		return
	}
	state := &r.file.State
	since := attempts[len(attempts)-1].DeliveredAt.Add(-lateness)
	if i := slices.IndexFunc(attempts, func(a attempt) bool { return !handled[a.GUID] }); i >= 0 && attempts[i].DeliveredAt.Before(since) {
		since = attempts[i].DeliveredAt
	}
	if since.After(state.Since) {
		state.Since = since
	}
	state.Handled = nil
	for _, a := range attempts {
		if handled[a.GUID] && !a.DeliveredAt.Before(state.Since) {
			state.Handled = append(state.Handled, a.GUID)
		}
	}
}
