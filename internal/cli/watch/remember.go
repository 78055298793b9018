package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

const savedFormat = 1

// savedSubscription is a subscription that `wake watch` created. There is one for each hub, name and list of types.
type savedSubscription struct {
	Format int      `json:"format"`
	Hub    string   `json:"hub"`
	Name   string   `json:"name,omitempty"`
	Types  []string `json:"types,omitempty"`
	ID     string   `json:"id"`
	Token  string   `json:"token,omitempty"`
}

// ownSubscription is a saved subscription with its file, and what the hub last showed of it.
type ownSubscription struct {
	savedSubscription
	path string
	seen client.Subscription
}

// remember returns the subscription of the last start with these settings, or finds or creates one.
// Until unlock is called no other watcher can take it.
func (o *Options) remember(ctx context.Context) (saved ownSubscription, unlock func(), err error) {
	dir, err := userfile.ConfigDir()
	if err != nil {
		return saved, nil,
			fmt.Errorf("no folder to remember the subscription in (set XDG_CONFIG_HOME, or use --sub): %w", err)
	}
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", o.Owner.URL(), o.Name, o.Types))
	path := filepath.Join(dir, "watch", fmt.Sprintf("%x.json", identity[:8]))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return saved, nil, err
	}
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return saved, nil, err
	} else if !locked {
		return saved, nil, errors.New("another `wake watch` is running with the same hub and types; " +
			"give this one a subscription of its own with --name")
	}
	if saved, err = o.resumeOrSubscribe(ctx, path); err == nil {
		err = o.stopPushes(ctx, saved.seen)
	}
	if err != nil {
		lock.Close()
		return saved, nil, err
	}
	return saved, func() { lock.Close() }, nil
}

func (o *Options) resumeOrSubscribe(ctx context.Context, path string) (ownSubscription, error) {
	saved := ownSubscription{path: path}
	data, err := userfile.Read(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return o.subscribe(ctx, path)
	} else if err != nil {
		return saved, err
	}
	err = json.Unmarshal(data, &saved.savedSubscription)
	if err != nil || saved.Format != savedFormat || saved.Hub != o.Owner.URL() || saved.ID == "" {
		return saved, fmt.Errorf("%s is not a subscription that this version of wake can read; "+
			"remove it to start afresh, or use --sub", path)
	}
	lookAs := func(c *client.Client) (client.Subscription, error) {
		ask := func(ctx context.Context) (client.Subscription, error) { return c.Subscription(ctx, saved.ID) }
		return untilAnswered(ctx, o.Log, ask)
	}
	sub, err := lookAs(o.Owner.WithToken(cmp.Or(saved.Token, o.Token)))
	if HasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
		// Only its owner can tell a subscription that is gone from a token that was revoked.
		if sub, err = lookAs(o.Owner); err == nil && sub.Name != "" {
			return saved, saved.takenOver()
		} else if err == nil {
			return saved, fmt.Errorf("the remembered token of subscription %s was revoked; "+
				"go on with --sub %[1]s and its new token, or remove %s to start afresh", saved.ID, path)
		}
	}
	// A hub that was reset may have given the id to somebody else.
	same := o.hasTypesOf(sub) || o.Name != "" && sub.Name == o.Name
	if HasStatus(err, http.StatusNotFound) || err == nil && saved.Token == "" && !same {
		next := "a new one gets the events from now on"
		if o.Name != "" {
			next = "unless another has its name, " + next
		}
		o.Log.Printf("the hub no longer has subscription %s; %s", textsafe.Line(saved.ID), next)
		return o.subscribe(ctx, path)
	}
	if err == nil && o.Name != "" && sub.Name == "" {
		o.Log.Printf("only this machine knows subscription %s by its name; on another, use --sub", textsafe.Line(saved.ID))
	}
	saved.seen = sub
	return saved, err
}

// stopPushes switches to polling, because pushes to a port that nobody serves any more would park the subscription.
func (o *Options) stopPushes(ctx context.Context, sub client.Subscription) error {
	if o.Listen != "" || sub.Delivery == nil || sub.Delivery.Mode != "webhook" {
		return nil
	}
	return o.deliverBy(ctx, sub.ID, client.Delivery{Mode: "poll"})
}

func (o *Options) subscribe(ctx context.Context, path string) (ownSubscription, error) {
	sub, err := o.findOrCreate(ctx, client.NewSubscription{Name: o.Name, Filter: client.Filter{Types: o.Types}})
	if err != nil {
		return ownSubscription{}, err
	}
	return o.save(ctx, path, sub)
}

func (o *Options) create(ctx context.Context, request client.NewSubscription) (client.Subscription, error) {
	sub, err := untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Subscription, error) {
		return o.Owner.Subscribe(ctx, request)
	})
	if err == nil && sub.ID == "" {
		err = client.ErrUnreadable
	}
	if err != nil {
		return sub, fmt.Errorf("create a subscription: %w", err)
	}
	return sub, nil
}

func (o *Options) save(ctx context.Context, path string, sub client.Subscription) (ownSubscription, error) {
	saved := savedSubscription{savedFormat, o.Owner.URL(), o.Name, o.Types, sub.ID, sub.Token}
	if err := userfile.WritePrivateJSON(path, saved); err != nil {
		o.discard(ctx, sub)
		return ownSubscription{}, fmt.Errorf("remember the subscription: %w", err)
	}
	return ownSubscription{saved, path, sub}, nil
}

// discard deletes a subscription that nobody will remember, which would hold its events in the log for good.
// One that was found by its name is not this start's to delete.
func (o *Options) discard(ctx context.Context, sub client.Subscription) {
	if sub.Repeat {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookLimit)
	defer cancel()
	_ = o.Owner.Unsubscribe(ctx, sub.ID)
}
