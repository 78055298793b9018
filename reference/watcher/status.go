package watcher

import (
	"context"
	"fmt"
	"net/http"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// A status is the subscription as the hub showed it, or else why it did not.
type status struct {
	client.Subscription
	err error
}

// look gets the subscription, and says so if it is parked.
func (w *Watcher) look(ctx context.Context) status {
	var sub client.Subscription
	err := w.ask(ctx, callLimit, func(ctx context.Context) (err error) {
		sub, err = w.Hub.Subscription(ctx, w.Subscription)
		return err
	})
	if err != nil {
		return status{err: err}
	}
	notice := w.describeParking(sub.Parked)
	if notice != "" && notice != w.parkedNotice {
		w.say("%s", notice)
	}
	w.parkedNotice = notice
	return status{Subscription: sub}
}

func (w *Watcher) describeParking(parked *client.Parked) string {
	if parked == nil {
		return ""
	}
	command := func(verb string, arguments ...string) string {
		words := []string{"wake", "sub", verb, "--hub", w.Hub.URL(), w.Subscription}
		return textsafe.ShellCommand(append(words, arguments...)...)
	}
	if parked.Reason != "no_progress" || parked.Blocking == nil {
		return fmt.Sprintf("parked (%s): nothing wakes the agent until you run `%s`", parked.Reason, command("resume"))
	}
	return fmt.Sprintf("parked: event %s (seq %s) blocks the subscription; give it up with `%s`, "+
		"or mend the agent and run `%s`",
		parked.Blocking.ID, parked.Blocking.Seq, command("skip", string(parked.Blocking.Seq)), command("resume"))
}

func (w *Watcher) refusal(err error) error {
	return fmt.Errorf("subscription %s is gone, or the token is not good for it: %w",
		textsafe.Line(w.Subscription), err)
}

// refused reports an answer that asking again cannot change.
func refused(err error) bool {
	code := refusal.In(err).Status
	return code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound
}
