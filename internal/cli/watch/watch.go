// Package watch sets up the reference watcher for `wake watch`: its subscription, its delivery and its agent's token.
package watch

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

const forever = 100 * 365 * 24 * time.Hour

// Options are the settings of `wake watch`, from its flags and then from the protocol's environment.
type Options struct {
	// Owner calls the hub with Token, the one that the user gave or the hub saved.
	Owner *client.Client
	Token string
	// Agent is a built-in one. Without it the shell Command runs, with the Withheld values kept out of its environment.
	Agent    *agent.Agent
	Command  string
	Withheld []string

	Sub, Name               string
	Types                   []string
	Listen, URL, Secret     string
	WaitTimeout, RunTimeout time.Duration
	Log                     *log.Logger

	// Once ends the watch after one wait, and the run that it may bring.
	Once bool
}

// Run watches until ctx ends. A receiver prints its URL on stdout.
func (o *Options) Run(ctx context.Context, stdout io.Writer) (err error) {
	transport, ok := o.Owner.Transport.(*http.Transport)
	if !ok {
		transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	// HTTP/2 would go on using a connection that died while the laptop slept.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	o.Owner.Transport = transport

	if o.Once {
		ctx = withFewTries(ctx)
	}
	if o.Sub == "" {
		return o.watchOwn(ctx, stdout)
	}
	var agentToken string
	if o.Agent == nil {
		if agentToken, err = o.tokenForCommand(ctx); err != nil {
			return err
		}
	}
	return o.watch(ctx, stdout, o.newWatcher(o.Owner, o.Sub, agentToken))
}

func (o *Options) newWatcher(hub *client.Client, subscription, agentToken string) *watcher.Watcher {
	w := &watcher.Watcher{Hub: hub, Subscription: subscription, Log: o.Log}
	w.WaitTimeout, w.RunTimeout = o.WaitTimeout, o.RunTimeout
	if o.Agent == nil {
		w.Agent = watcher.Command(o.Command, agentToken, o.Withheld...)
	} else {
		o.Agent.Hub, o.Agent.Subscription = w.Hub, w.Subscription
		// The agent bounds its own work, so that the time limit does not end its wait for a model that is away.
		o.Agent.Timeout, w.RunTimeout = o.RunTimeout, forever
		o.Agent.Log = o.Log
		w.Agent = func(ctx context.Context, _ client.Ping) error { return o.Agent.Run(ctx) }
	}
	return w
}

func (o *Options) watch(ctx context.Context, stdout io.Writer, w *watcher.Watcher) error {
	if o.Listen != "" {
		return o.receive(ctx, stdout, w)
	}
	o.announce(w)
	if o.Once {
		return o.watchOnce(ctx, w)
	}
	return w.Poll(ctx)
}

func (o *Options) announce(w *watcher.Watcher) {
	o.Log.Print(textsafe.Line(fmt.Sprintf("watching subscription %s on %s", w.Subscription, w.Hub.URL())))
}

// tokenForCommand returns the given token if it is the subscription's own, which alone an agent may have.
// Tokens do not say what they are, but only a wider one may list subscriptions.
func (o *Options) tokenForCommand(ctx context.Context) (string, error) {
	if o.Token == "" {
		return "", nil
	}
	_, err := untilAnswered(ctx, o.Log, o.Owner.Subscriptions)
	if HasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound) {
		return o.Token, nil
	} else if err != nil {
		return "", fmt.Errorf("find out whether the token is the subscription's own: %w", err)
	}
	if _, err := untilAnswered(ctx, o.Log, o.Owner.WithToken("").Subscriptions); err == nil {
		return "", nil // an open hub
	}
	return "", fmt.Errorf("this token can do more than subscription %s needs, so --cmd may not have it.\n"+
		"Give the subscription's own token in WAKE_TOKEN (`%s` makes a new one), or use --exec, "+
		"whose program needs none",
		o.Sub, textsafe.ShellCommand("wake", "sub", "rotate", "--hub", o.Owner.URL(), o.Sub))
}

// untilAnswered repeats a request while the hub is out of reach or busy, as it may be when a machine starts.
func untilAnswered[T any](ctx context.Context, logger *log.Logger,
	request func(context.Context) (T, error)) (T, error) {
	for failures := 1; ; failures++ {
		result, err := request(ctx)
		pause := watcher.Backoff(failures)
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			if refusal.Status != http.StatusTooManyRequests && refusal.Status < http.StatusInternalServerError {
				return result, err
			}
			pause = max(pause, refusal.RetryAfter)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, client.ErrUnreadable) || givesUp(ctx, failures, pause) {
			return result, err
		}
		logger.Printf("%s (trying again in %s)",
			textsafe.Lines(cmdline.Explain(err)), pause.Round(100*time.Millisecond))
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(pause):
		}
	}
}

// HasStatus reports whether the hub refused a request with one of the statuses.
func HasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

// receive serves pushes. Unless it was given a subscription and its secret, it tells the hub where to send them.
func (o *Options) receive(ctx context.Context, stdout io.Writer, w *watcher.Watcher) error {
	secret := cmp.Or(o.Secret, "whsec_"+base64.StdEncoding.EncodeToString([]byte(rand.Text())))
	receiver, err := w.Receiver(secret)
	if err != nil {
		return fmt.Errorf("WAKE_SECRET: %w", err)
	}
	address := o.Listen
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	ownURL := "http://" + listener.Addr().String() + "/wake"

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- receiver.Serve(ctx, listener, receiver) }()
	if o.Sub == "" || o.Secret == "" || o.URL != "" {
		if o.URL == "" && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
			err = errors.New("--listen names every address, so --url has to say at which the hub reaches this machine")
		} else {
			delivery := client.Delivery{Mode: "webhook", URL: cmp.Or(o.URL, ownURL), Secret: secret}
			err = o.deliverBy(ctx, w.Subscription, delivery)
		}
		if err != nil {
			stop()
			<-served
			return err
		}
	}
	fmt.Fprintln(stdout, "listening on", ownURL)
	o.announce(w)
	return <-served
}

// deliverBy sets how the subscription's pings travel, and unparks it if the earlier way is what parked it.
func (o *Options) deliverBy(ctx context.Context, id string, delivery client.Delivery) error {
	sub, err := untilAnswered(ctx, o.Log, func(ctx context.Context) (client.Subscription, error) {
		return o.Owner.Patch(ctx, id, client.Settings{Delivery: &delivery})
	})
	refusal, _ := errors.AsType[*client.Error](err)
	switch {
	case refusal != nil && refusal.Code == "verification_failed":
		return fmt.Errorf("%w\nThe hub has to reach this receiver. "+
			"Start a hub on this machine or network with `wake hub --allow-private-targets`, "+
			"give a public HTTPS address with --url, or leave out --listen to poll", err)
	case HasStatus(err, http.StatusForbidden):
		return fmt.Errorf("%w\nOnly the subscription's owner can say where its pings go. With its own token, "+
			"give the secret that the hub has in WAKE_SECRET", err)
	case err != nil:
		return fmt.Errorf("switch the subscription to %s (does the hub offer push?): %w", delivery.Mode, err)
	case sub.Parked != nil && (sub.Parked.Reason == "delivery_failed" || sub.Parked.Reason == "gone"):
		o.Log.Print("resuming the subscription, which was parked because its pushes failed")
		_, err = o.Owner.Resume(ctx, id)
	}
	return err
}
