package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/redact"
)

// cleaningPause is how long one deletion may wait for a rate limit, whose window is seldom over a minute.
const cleaningPause = 90 * time.Second

// leave takes the paths of what could not be deleted yet.
func (r *run) leave(paths []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left = append(r.left, paths...)
}

// removeLeftovers deletes what the checks could not, and lists what still stays.
func (r *run) removeLeftovers(ctx context.Context) {
	if r.hub == nil || len(r.left) == 0 && !r.cutShort.Load() {
		return
	}
	c := r.hub.client
	c.Adopt(r.left...)
	var listErr error
	if r.hub.gone == nil {
		if ctx.Err() == nil {
			c.MaxPause = cleaningPause
		}
		// A check that was stopped may not have said what it made.
		var found []string
		found, listErr = r.hub.find(context.WithoutCancel(ctx), func(item client.Item) bool {
			return strings.Contains(item.Names(), check.Namespace+r.id)
		})
		c.Adopt(found...)
		c.Adopt(c.CleanUp()...)
	}
	const remedy = "`conformance clean` removes what a run has left."
	if left := c.Disown(); len(left) > 0 {
		slices.Sort(left)
		r.note("These could not be removed from the hub: %s. %s", some(slices.Compact(left)), remedy)
	} else if listErr != nil || r.hub.gone != nil {
		r.note("Subscriptions and keys may be left on the hub. %s", remedy)
	}
}

// find returns the paths of the chosen keys and subscriptions, as far as it could list them.
func (h *hubUnderTest) find(ctx context.Context, chosen func(client.Item) bool) (paths []string, err error) {
	lists := []string{"/subscriptions"}
	if h.env.Keys == nil && slices.Contains(h.env.Profiles, spec.Capabilities) {
		lists = []string{"/keys", "/subscriptions"}
	}
	for _, list := range lists {
		items, listErr := h.client.List(ctx, list)
		err = errors.Join(err, listErr)
		for _, item := range items {
			if chosen(item) {
				paths = append(paths, item.Path)
			}
		}
	}
	return paths, err
}

// Clean is suite.Clean.
func Clean(ctx context.Context, hub Hub, dryRun bool) (removed []string, err error) {
	err = withHub(ctx, hub, func(h *hubUnderTest, _ *redact.Set) error {
		h.client.MaxPause, h.client.Abort = cleaningPause, ctx
		found, err := h.find(ctx, client.Item.OfSuite)
		var left []string
		if !dryRun {
			h.client.Adopt(found...)
			left = h.client.CleanUp()
		}
		removed = slices.DeleteFunc(found, func(path string) bool { return slices.Contains(left, path) })
		if len(left) > 0 {
			return errors.Join(err, fmt.Errorf("these could not be removed: %s", some(left)))
		}
		return err
	})
	return removed, err
}
