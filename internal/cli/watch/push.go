package watch

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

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
