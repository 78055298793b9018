package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

const savedFormat = 1

// savedSubscription is a subscription that `wake watch` created or took over. Its file is that of the hub, name and
// list of types with which it did so. Other settings that lead to the same subscription share that file.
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
	f, err := openFolder()
	if err != nil {
		return saved, nil, err
	}
	if saved, err = o.start(ctx, f); err == nil {
		err = o.stopPushes(ctx, saved.seen)
	}
	if err != nil {
		f.unlock()
		return saved, nil, err
	}
	if saved.seen.Name != "" && len(o.Types) == 0 && len(saved.seen.Filter.Types) > 0 {
		o.Log.Printf("no --types were given, but %q gets only %s; other --types get a subscription of their own",
			o.Name, typesText(saved.seen))
	}
	return saved, f.unlock, nil
}

func (o *Options) start(ctx context.Context, f *folder) (ownSubscription, error) {
	path := f.pathOf(o.Owner.URL(), o.Name, o.Types)
	if err := f.lock(path); err != nil {
		return ownSubscription{}, err
	}
	if o.Name != "" {
		waiting, cancel := context.WithCancel(ctx)
		if o.Once {
			defer time.AfterFunc(o.RunTimeout, cancel).Stop()
		}
		defer cancel()
		done, err := f.awaitTurn(waiting, o.Owner.URL(), o.Name)
		if err != nil {
			return ownSubscription{}, err
		}
		defer done()
	}
	return o.resumeOrSubscribe(ctx, f, path)
}

func (o *Options) resumeOrSubscribe(ctx context.Context, f *folder, path string) (ownSubscription, error) {
	saved := ownSubscription{path: path}
	data, err := userfile.Read(path, maxSavedBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return o.subscribe(ctx, f, path)
	} else if err != nil {
		return saved, err
	}
	err = json.Unmarshal(data, &saved.savedSubscription)
	if err != nil || saved.Format != savedFormat || saved.Hub != o.Owner.URL() || saved.ID == "" {
		return saved, fmt.Errorf("%s is not a subscription that this version of wake can read; "+
			"remove it to start afresh, or use --sub", path)
	}
	sub, err := o.lookAs(ctx, o.Owner.WithToken(cmp.Or(saved.Token, o.Token)), saved.ID)
	if HasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
		// Only its owner can tell a subscription that is gone from a token that was revoked.
		switch sub, err = o.lookAs(ctx, o.Owner, saved.ID); {
		case err != nil:
		case sub.Name != "" && o.Once: // jobs share a name, so this one goes on as on a fresh machine
			saved.Token = ""
		case sub.Name != "":
			return saved, saved.takenOver()
		default:
			return saved, fmt.Errorf("the remembered token of subscription %s was revoked; "+
				"go on with --sub %[1]s and its new token, or remove %s to start afresh", saved.ID, path)
		}
	}
	// A hub that was reset may have given the id to somebody else.
	same := slices.Equal(typesOf(sub.Filter), o.Types) || o.Name != "" && sub.Name == o.Name
	if HasStatus(err, http.StatusNotFound) || err == nil && saved.Token == "" && !same {
		next := "a new one gets the events from now on"
		if o.Name != "" {
			next = "unless another has its name, " + next
		}
		o.Log.Printf("the hub no longer has subscription %s; %s", textsafe.Line(saved.ID), next)
		return o.subscribe(ctx, f, path)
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

func (o *Options) subscribe(ctx context.Context, f *folder, path string) (ownSubscription, error) {
	request := client.NewSubscription{Name: o.Name, Filter: client.Filter{Types: o.Types}}
	namesakes := f.namesakes(o.Owner.URL(), o.Name, path)
	// On a machine that uses the name with --types, leaving them out means every type, as in the first release.
	sub, err := o.findOrCreate(ctx, request, len(o.Types) == 0 && len(namesakes) == 0)
	if err == nil && sub.Repeat {
		sub, err = o.apartFrom(ctx, namesakes, sub, request)
	}
	switch {
	case err != nil:
		return ownSubscription{}, err
	case sub.Repeat:
		return o.goOnWith(ctx, f, path, sub, namesakes)
	case o.Name != "":
		o.Log.Printf("created subscription %s for the name %q and %s; it gets the events from now on",
			textsafe.Line(sub.ID), cmp.Or(sub.Name, o.Name), typesText(sub))
	}
	return o.save(ctx, path, sub)
}

// apartFrom keeps two command lines of this machine from one subscription where they make the same filter.
// That happens because a hub fills in a key's types where none are given.
func (o *Options) apartFrom(ctx context.Context, namesakes []ownSubscription, found client.Subscription,
	request client.NewSubscription) (client.Subscription, error) {
	i := slices.IndexFunc(namesakes, func(other ownSubscription) bool { return other.ID == found.ID })
	if i < 0 {
		return found, nil
	}
	others := client.NewSubscription{Name: found.Name, Filter: client.Filter{Types: namesakes[i].Types}}
	if _, same, err := o.find(ctx, others); err != nil || !same {
		return found, err
	}
	return o.createBeside(ctx, found, request)
}

// goOnWith takes a subscription that was found by its name. This machine may have it already, by the name alone.
func (o *Options) goOnWith(ctx context.Context, f *folder, path string, sub client.Subscription,
	namesakes []ownSubscription) (ownSubscription, error) {
	// If there is a file, its subscription is gone.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return ownSubscription{}, err
	}
	for _, other := range namesakes {
		if other.ID != sub.ID {
			continue
		}
		if err := f.lock(other.path); err != nil {
			return ownSubscription{}, err
		}
		return o.resumeOrSubscribe(ctx, f, other.path)
	}
	sub, err := o.adopt(ctx, sub)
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
	// A job that found the name has no token to remember, and the next one finds the name as this one did.
	if o.Once && sub.Repeat {
		return ownSubscription{o.recordOf(sub), path, sub}, nil
	}
	if err := o.write(path, sub); err != nil {
		o.discard(ctx, sub)
		return ownSubscription{}, err
	}
	return ownSubscription{o.recordOf(sub), path, sub}, nil
}

func (o *Options) write(path string, sub client.Subscription) error {
	if err := userfile.WritePrivateJSON(path, o.recordOf(sub)); err != nil {
		return fmt.Errorf("remember the subscription: %w", err)
	}
	return nil
}

func (o *Options) recordOf(sub client.Subscription) savedSubscription {
	return savedSubscription{savedFormat, o.Owner.URL(), o.Name, o.Types, sub.ID, sub.Token}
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
