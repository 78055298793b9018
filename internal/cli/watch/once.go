package watch

import (
	"context"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

// A job of cron or CI has to end, so it tries a hub that is away only a few times. The next job tries again.
const (
	fewTries     = 3
	longestPause = 10 * time.Second
)

type fewTriesKey struct{}

func withFewTries(ctx context.Context) context.Context {
	return context.WithValue(ctx, fewTriesKey{}, true)
}

// givesUp reports whether a request of such a job is not worth the pause before another try.
func givesUp(ctx context.Context, failures int, pause time.Duration) bool {
	return ctx.Value(fewTriesKey{}) != nil && (failures >= fewTries || pause > longestPause)
}

func (o *Options) watchOnce(ctx context.Context, w *watcher.Watcher) error {
	// For the same reason, the time limit also ends the wait for a model that is away.
	w.RunTimeout = o.RunTimeout
	return w.Once(ctx)
}

// needsLeasedCommand reports whether this job has a command that needs a token which other jobs may replace.
// Without the owner's key, the remembered token is all that the job has.
func (o *Options) needsLeasedCommand(ctx context.Context, saved ownSubscription) bool {
	if !o.Once || o.Agent != nil || saved.seen.Name == "" {
		return false
	}
	return saved.Token == "" || o.lookAsOwner(ctx, saved.ID) == nil
}

// leasedCommand is --cmd for a job that waits with the owner's key. It gets the command's token only once the hub has
// given it the wake. That comes with the lease, so no two jobs revoke each other's token, even if they start together.
func (o *Options) leasedCommand(saved ownSubscription) watcher.Agent {
	return func(ctx context.Context, ping client.Ping) error {
		token, err := o.workingToken(ctx, saved)
		if err != nil {
			return err
		}
		return watcher.Command(o.Command, token, o.Withheld...)(ctx, ping)
	}
}

// workingToken is the remembered token, or else a new one. An open hub has none.
func (o *Options) workingToken(ctx context.Context, saved ownSubscription) (string, error) {
	if saved.Token != "" {
		_, err := o.lookAs(ctx, o.Owner.WithToken(saved.Token), saved.ID)
		if !HasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
			return saved.Token, err
		}
	} else if hasTokens, err := o.hubOffers(ctx, "capabilities"); err != nil || !hasTokens {
		return "", err
	}
	sub, err := o.withNewToken(ctx, saved.seen)
	if err != nil {
		return "", err
	}
	return sub.Token, o.write(saved.path, sub)
}
