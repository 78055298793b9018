package hub

import (
	"encoding/base64"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

const (
	day              = 86400
	defaultParkAfter = 10
	pushLeaseS       = 300
	maxBackoffS      = 3600
	maxURLBytes      = 4096
)

var defaultBudget = client.Budget{Wakes: 120, PerS: 3600}

// settings are the limits and the delivery that a request names; nil means not named.
type settings struct {
	batchWindowS, minIntervalS, leaseS *float64
	budget                             *client.Budget
	parkAfter                          *int
	webhook                            *Webhook
	// madeSecret is the webhook's secret if the hub chose it.
	madeSecret string
}

func readSettings(o *object) (given settings) {
	duration := func(name string) *float64 {
		if s := new(float64); o.number(name, s, 0, day) {
			return s
		}
		return nil
	}
	given.batchWindowS, given.minIntervalS, given.leaseS = duration("batch_window_s"), duration("min_interval_s"), duration("lease_s")
	if n := new(int); o.integer("park_after", n, 1, 1e6) {
		given.parkAfter = n
	}
	if o.takeNull("budget") {
		given.budget = &client.Budget{}
	}
	o.child("budget", func(o *object) {
		given.budget = &client.Budget{}
		o.require("wakes", "per_s")
		o.integer("wakes", &given.budget.Wakes, 1, 1e6)
		o.positive("per_s", &given.budget.PerS, 31*day)
	})
	o.child("delivery", given.readDelivery)
	return given
}

func (given *settings) readDelivery(o *object) {
	var mode string
	if o.text("mode", &mode); mode == "poll" {
		given.webhook = &Webhook{}
		return
	}
	if mode != "webhook" {
		o.reject("mode", `must be "poll" or "webhook"`)
	}
	w := &Webhook{RetryS: 5, MaxAttempts: 12}
	if o.text("url", &w.URL); w.URL == "" || len(w.URL) > maxURLBytes {
		o.reject("url", "is required, with up to %d bytes", maxURLBytes)
	}
	o.positive("retry_s", &w.RetryS, maxBackoffS)
	o.integer("max_attempts", &w.MaxAttempts, 1, 1000)
	if !o.text("secret", &w.Secret) {
		w.Secret = secretPrefix + base64.StdEncoding.EncodeToString(randomBytes(32))
		given.madeSecret = w.Secret
	} else if n := len(signingKey(w.Secret)); n < 24 || n > 64 {
		o.reject("secret", "must be %s and the base64 of 24 to 64 bytes", secretPrefix)
	}
	given.webhook = w
}

// apply changes the settings, and nothing that was spent.
func (given settings) apply(s *Subscription, now time.Time) error {
	if given.budget != nil && s.Budget.Wakes > 0 && !now.Before(s.windowCloses()) {
		s.Window = Window{} // a longer per_s must not open a closed window again
	}
	set(&s.BatchWindowS, given.batchWindowS)
	set(&s.MinIntervalS, given.minIntervalS)
	set(&s.LeaseS, given.leaseS)
	set(&s.Budget, given.budget)
	set(&s.ParkAfter, given.parkAfter)
	if given.webhook != nil {
		s.Webhook = *given.webhook
		if s.Retry = (Retry{Wake: s.Retry.Wake}); !s.Pushing() {
			s.Retry = Retry{}
		}
	}
	if s.Pushing() && s.LeaseS == 0 {
		if given.leaseS != nil {
			return invalid(`"lease_s" must be above 0 for push`)
		}
		s.LeaseS = pushLeaseS
	}
	return nil
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
