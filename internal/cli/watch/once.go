package watch

import (
	"context"
	"time"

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
