package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// usableInType matches a source that can begin a type, and leave room for the rest.
var usableInType = regexp.MustCompile(`^[\w.:/-]{1,64}$`)

// learnKeys finds names that both the subscriber key and the emitter key allow. No key can be read with itself, so
// it subscribes, emits one event and reads it back.
func (r *run) learnKeys(ctx context.Context) error {
	keys, c := r.hub.env.Keys, r.hub.client
	defer func() { r.leave(c.CleanUp()) }()
	everything, err := r.subscribe(ctx, `{}`)
	if err != nil {
		return err
	}
	r.leave(c.CleanUp())
	inherited := everything.Filter
	keys.Prefix, keys.Narrowed = r.Hub.TypePrefix, len(inherited.Types)+len(inherited.Sources) > 0
	if i := slices.IndexFunc(inherited.Types, isPrefix); i >= 0 && keys.Prefix == "" {
		keys.Prefix = strings.TrimSuffix(inherited.Types[i], "*")
	}
	name := r.hub.env.Name(check.NewUnique(r.id))
	sub, err := r.subscribe(ctx, fmt.Sprintf(`{"filter":{"types":[%q]}}`, name))
	if err != nil {
		return err
	}
	if err := r.meetNeighbours(ctx); err != nil {
		return err
	}
	if r.Shared && slices.ContainsFunc(r.hub.env.Spared, client.Attributes{Type: name}.MayWake) {
		return nil // no check will get to emit either
	}
	if status, err := r.emitByKey(ctx, name); err != nil || status != http.StatusCreated {
		return errors.Join(err, fmt.Errorf("the emitter key got %d for an event of the type %s; "+
			"if it allows only some types, say how they begin with --type-prefix", status, name))
	}
	if keys.Source, err = r.sourceOfFirst(ctx, sub); err != nil {
		return err
	}

	// A name that lies under the key's source can be a source as well as a type.
	under := keys.Source + "/"
	seesUnder := len(inherited.Sources) == 0 || client.MatchesAny(inherited.Sources, under+name)
	if keys.Prefix == "" && seesUnder && usableInType.MatchString(keys.Source) {
		wakes := client.Attributes{Type: under + name, Source: under + name}.MayWake
		if !slices.ContainsFunc(r.hub.env.Spared, wakes) {
			keys.Prefix, keys.NamesAreSources = under, true
		}
	}
	return nil
}

func (r *run) subscribe(ctx context.Context, body string) (client.Subscription, error) {
	e, err := r.hub.client.Call(ctx, http.MethodPost, "/subscriptions", []byte(body))
	r.secrets.Learn(e)
	if err == nil && e.Status != http.StatusCreated {
		err = fmt.Errorf("the subscriber key got %d (%s) for the subscription %s; "+
			"the suite needs one with the role subscriber that allows some prefix of types, which --type-prefix can name",
			e.Status, firstLine(e.ResponseBody), body)
	}
	return client.Decode[client.Subscription](e.ResponseBody), err
}

func (r *run) emitByKey(ctx context.Context, eventType string) (status int, err error) {
	request := transport.Request{Method: http.MethodPost, Target: "/events", Token: r.hub.env.Keys.Emitter}
	request.Body = fmt.Appendf(nil, `{"type":%q}`, eventType)
	e, err := r.hub.client.Do(ctx, request, 0)
	return e.Status, err
}

func (r *run) sourceOfFirst(ctx context.Context, sub client.Subscription) (string, error) {
	var after check.Cursor
	for range client.MaxEmptyPages {
		e, err := r.hub.client.Call(ctx, http.MethodGet, sub.Path()+"/events"+client.Query(after, 0), nil)
		page := client.PageOf(e.ResponseBody)
		switch {
		case err != nil:
			return "", err
		case len(page.Events) > 0:
			return page.Events[0].Source, nil
		}
		if after = page.Cursor; !page.HasMore {
			break
		}
	}
	return "", errors.New("the subscriber key does not see the emitter key's events; " +
		"give two keys that allow the same source")
}
