package watcher

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// The conformance suite tests what the standard asks. These tests cover what it leaves to a watcher.

func TestBackoffDoublesUpToFiveMinutes(t *testing.T) {
	const maxPause = 5 * time.Minute
	for failures, least := range map[int]time.Duration{1: firstPause, 2: time.Second, 10: 256 * time.Second, 11: maxPause, 1 << 30: maxPause} {
		if got := Backoff(failures); got < least || got > min(least*11/10, maxPause) {
			t.Errorf("after %d failures: %v, want about %v", failures, got, least)
		}
	}
}

func TestASkipEndsALongPause(t *testing.T) {
	h, err := hub.New(hub.Config{Open: true})
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	server := httptest.NewServer(h)
	defer server.Close()
	c, _ := client.New(server.URL, "")
	sub, _ := c.Subscribe(t.Context(), client.NewSubscription{})
	poison, err := c.Emit(t.Context(), client.Event{Type: "poison"})
	if err != nil {
		t.Fatal(err)
	}

	var slept time.Duration
	w := &Watcher{Hub: c, Subscription: sub.ID, stuckRuns: 20, Agent: func(context.Context, client.Ping) error { return nil }}
	w.Sleep = func(ctx context.Context, d time.Duration) {
		if slept += d; slept == 2*lookInterval {
			_, _ = c.Skip(ctx, sub.ID, poison.Seq, "")
		}
	}
	w.wake(t.Context(), client.Ping{})
	if slept != 2*lookInterval || w.stuckRuns != 0 {
		t.Errorf("slept %v with %d stuck runs", slept, w.stuckRuns)
	}
}

func TestALeaseIsReleasedWhenTheHubIsBack(t *testing.T) {
	h, err := hub.New(hub.Config{Open: true})
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	}))
	defer server.Close()
	c, _ := client.New(server.URL, "")
	sub, _ := c.Subscribe(t.Context(), client.NewSubscription{Settings: client.Settings{LeaseS: new(3600.0)}})
	_, _ = c.Emit(t.Context(), client.Event{Type: "task"})
	first, err := c.Wait(t.Context(), sub.ID, 0)
	if err != nil || first.Ping == nil {
		t.Fatal(first, err)
	}

	pauses := 0
	w := &Watcher{Hub: c, Subscription: sub.ID, Agent: func(context.Context, client.Ping) error { down.Store(true); return nil }}
	w.Sleep = func(context.Context, time.Duration) { pauses++; down.Store(pauses < 3) }
	w.wake(t.Context(), *first.Ping)
	down.Store(false)
	if next, err := c.Wait(t.Context(), sub.ID, 0); next.Ping == nil {
		t.Errorf("the lease still holds back the next wake (%v)", err)
	}
}

// The test vector of the Standard Webhooks libraries.
const (
	vectorKey       = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	vectorBody      = `{"test": 2432232314}`
	vectorSignature = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	vectorID        = "msg_p5jXN8AQM9LWM0D4loKWxJek"
	vectorTimestamp = "1614265330"
)

func FuzzVerify(f *testing.F) {
	f.Add(vectorTimestamp, vectorSignature, vectorBody)
	f.Add(vectorTimestamp, "v1,other "+vectorSignature, vectorBody)
	f.Add(vectorTimestamp, vectorSignature, vectorBody+"\n")
	f.Add("9223372036854775807", vectorSignature, vectorBody)
	f.Add(vectorTimestamp, "", vectorBody)
	key, _ := base64.StdEncoding.DecodeString(vectorKey)
	f.Fuzz(func(t *testing.T, timestamp, signatures, body string) {
		good := false
		for signature := range strings.FieldsSeq(signatures) {
			good = good || signature == vectorSignature && body == vectorBody && timestamp == vectorTimestamp
		}
		header := http.Header{"Webhook-Id": {vectorID}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signatures}}
		if err := verify(key, header, []byte(body), time.Unix(1614265330, 0)); (err == nil) != good {
			t.Errorf("verify gives %v for a push that is good: %v", err, good)
		}
	})
}

func TestReceiverRefusesABadSecretAndALargeBody(t *testing.T) {
	for _, secret := range []string{"", vectorKey, "whsec_c2hvcnQ=", "whsec_!"} {
		if _, err := new(Watcher).Receiver(secret); err == nil {
			t.Errorf("accepted the secret %q", secret)
		}
	}
	receiver, err := new(Watcher).Receiver(" whsec_" + vectorKey + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	answer := httptest.NewRecorder()
	receiver.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/wake", strings.NewReader(strings.Repeat(" ", maxPushBytes+1))))
	if answer.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("answered %d", answer.Code)
	}
}
