package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// leaseLookInterval is how often a watcher that is taking over checks whether a run elsewhere has ended.
	leaseLookInterval = time.Second
	// namedLeaseS keeps machines that share a name from the same work. It is short, because it outlasts a crash.
	namedLeaseS  = 60.0
	maxNameChars = 255
)

func (o *Options) hubOffers(ctx context.Context, profile string) (bool, error) {
	return untilAnswered(ctx, o.Log, func(ctx context.Context) (bool, error) { return o.Owner.Offers(ctx, profile) })
}

// findOrCreate returns the subscription that has the request's name and types, or else a new one. Only that has
// its token. With anyTypes, the name alone is enough to find one.
func (o *Options) findOrCreate(ctx context.Context, request client.NewSubscription,
	anyTypes bool) (client.Subscription, error) {
	if request.Name == "" {
		return o.create(ctx, request)
	}
	keepsNames, err := o.hubOffers(ctx, "recovery")
	if err != nil {
		return client.Subscription{}, fmt.Errorf("ask whether the hub keeps names: %w", err)
	}
	if !keepsNames {
		o.Log.Print("this hub lacks the recovery profile, so only this machine knows the subscription by its name; " +
			"on another, use --sub")
		request.Name = ""
		return o.create(ctx, request)
	}
	request.LeaseS = cmp.Or(request.LeaseS, new(namedLeaseS))
	if !fitsHub(request.Name) {
		return o.create(ctx, o.withLongName(request))
	}
	if sub, found, err := o.find(ctx, o.withLongName(request)); found || err != nil {
		return sub, err
	}
	sub, err := o.create(ctx, request)
	if !hasCode(err, "name_conflict") {
		return sub, err
	}
	holder, err := o.holderOf(ctx, request.Name, err)
	// Its filter may say more than --types does, as `wake sub create` can make one.
	if err != nil || anyTypes || slices.Equal(typesOf(holder.Filter), typesOf(request.Filter)) {
		return holder, err
	}
	return o.createBeside(ctx, holder, request)
}

// createBeside gives other --types a subscription of their own, as the first release did.
func (o *Options) createBeside(ctx context.Context, holder client.Subscription,
	request client.NewSubscription) (client.Subscription, error) {
	o.Log.Printf("the name %q belongs to subscription %s, for %s, which is left as it is, with %d pending; "+
		"each list of --types has its own, so give the same list to go on with that one, or delete it with `%s`",
		holder.Name, textsafe.Line(holder.ID), typesText(holder), holder.Pending,
		textsafe.Line(textsafe.ShellCommand("wake", "sub", "delete", "--hub", o.Owner.URL(), holder.ID)))
	request.LeaseS = cmp.Or(request.LeaseS, new(namedLeaseS))
	return o.create(ctx, o.withLongName(request))
}

// find returns the subscription that the request repeats, if there is one.
func (o *Options) find(ctx context.Context, request client.NewSubscription) (client.Subscription, bool, error) {
	candidates, err := o.named(ctx, request.Name)
	if err != nil || len(candidates) == 0 {
		return client.Subscription{}, false, err
	}
	// The operator also sees every key's, and only a repeat tells which is its own.
	sub, err := o.create(ctx, request)
	if hasCode(err, "name_conflict") {
		return sub, false, nil
	} else if err != nil {
		return sub, false, err
	}
	o.discard(ctx, sub)
	return sub, sub.Repeat, nil
}

// holderOf returns the subscription that caused a conflict over its name.
func (o *Options) holderOf(ctx context.Context, name string, conflict error) (client.Subscription, error) {
	candidates, err := o.named(ctx, name)
	if err != nil {
		return client.Subscription{}, err
	}
	for _, candidate := range candidates {
		sub, err := o.create(ctx, client.NewSubscription{Name: name, Filter: candidate.Filter})
		if !hasCode(err, "name_conflict") {
			return sub, err
		}
	}
	return client.Subscription{}, conflict
}

func (o *Options) named(ctx context.Context, name string) ([]client.Subscription, error) {
	subs, err := untilAnswered(ctx, o.Log, func(ctx context.Context) ([]client.Subscription, error) {
		return o.Owner.Named(ctx, name)
	})
	if err != nil {
		return nil, fmt.Errorf("look up the name: %w", err)
	}
	return subs, nil
}

// withLongName names a subscription that cannot have --name itself. Every machine and every later release has to
// arrive at the same name.
func (o *Options) withLongName(request client.NewSubscription) client.NewSubscription {
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q", o.Name, typesOf(request.Filter)))
	readable := slices.DeleteFunc([]rune(o.Name), unicode.IsControl)
	request.Name = fmt.Sprintf("%.200s#%x", string(readable), identity[:6])
	return request
}

// fitsHub reports whether every hub takes the name. The first release took any.
func fitsHub(name string) bool {
	return utf8.ValidString(name) && utf8.RuneCountInString(name) <= maxNameChars &&
		!strings.ContainsFunc(name, unicode.IsControl)
}

func typesOf(filter client.Filter) []string {
	return slices.Compact(slices.Sorted(slices.Values(filter.Types)))
}

func typesText(sub client.Subscription) string {
	if len(sub.Filter.Types) == 0 {
		return "every type"
	}
	return "the types " + textsafe.Line(strings.Join(sub.Filter.Types, ","))
}

// adopt goes on with a subscription that was found by its name. One job leaves its token alone, see leasedCommand.
func (o *Options) adopt(ctx context.Context, sub client.Subscription) (client.Subscription, error) {
	o.Log.Printf("found %q at the hub: subscription %s, for %s, with %d pending",
		sub.Name, textsafe.Line(sub.ID), typesText(sub), sub.Pending)
	if !o.Once {
		return o.takeOver(ctx, sub)
	}
	if sub.LeaseS == 0 {
		o.Log.Printf("it has no lease, so jobs that overlap do the same work; give it one with `%s`",
			textsafe.ShellCommand("wake", "sub", "set", "--hub", o.Owner.URL(), sub.ID, "--lease", "1m"))
	}
	return sub, nil
}

// takeOver gives a subscription that was found a new token, since a hub shows each only once. That also stops
// a watcher which still has the old one, so that two machines do not pay for the same events.
func (o *Options) takeOver(ctx context.Context, sub client.Subscription) (client.Subscription, error) {
	hasTokens, err := o.hubOffers(ctx, "capabilities")
	if err != nil || !hasTokens {
		return sub, err
	}
	if err := o.awaitEndOfRun(ctx, sub); err != nil {
		return sub, err
	}
	return o.withNewToken(ctx, sub)
}

func (o *Options) withNewToken(ctx context.Context, sub client.Subscription) (_ client.Subscription, err error) {
	sub.Token, err = untilAnswered(ctx, o.Log, func(ctx context.Context) (string, error) {
		return o.Owner.RotateToken(ctx, sub.ID)
	})
	if err != nil {
		return sub, fmt.Errorf("get a token for subscription %s: %w", textsafe.Line(sub.ID), err)
	}
	o.Log.Print("it has a new token, so a watcher with the old one stops")
	return sub, nil
}

// awaitEndOfRun lets a run elsewhere ack its work. That costs no time, because a limit holds back any wake.
func (o *Options) awaitEndOfRun(ctx context.Context, sub client.Subscription) (err error) {
	if mayBeLeased(sub) {
		o.Log.Print("a run elsewhere may hold its lease; waiting for that to end")
	}
	// A watcher with a backlog begins its next run at once, so an ack has to count as the end.
	id, began := sub.ID, sub.Cursor
	// A run that waits out an outage keeps its lease for good.
	giveUp := time.After(o.RunTimeout)
	for err == nil && mayBeLeased(sub) && sub.Cursor == began {
		select {
		case <-giveUp:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(leaseLookInterval):
		}
		sub, err = untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Subscription, error) {
			return o.Owner.Subscription(ctx, id)
		})
	}
	return err
}

// mayBeLeased allows for a lease that is hidden, since a hub names only the limit that ends last.
func mayBeLeased(sub client.Subscription) bool {
	return sub.Held.By == "lease" || sub.Held.By != "" && sub.LeaseS > 0 && sub.UnansweredWakes > 0
}

// takenOver is the end of a watcher whose named subscription has a newer token. It does not take the subscription
// back by itself, or two machines that restart their watchers would take it from each other for ever.
func (s *ownSubscription) takenOver() error {
	return fmt.Errorf("the token of %q (subscription %s) was revoked, as when another machine takes it over.\n"+
		"To go on with it here, remove %s and start the watcher again", s.Name, textsafe.Line(s.ID), s.path)
}
