package hub

import (
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

const (
	day              = 86400
	defaultParkAfter = 10
)

var defaultBudget = client.Budget{Wakes: 120, PerS: 3600}

func (h *Hub) patch(c *call, body *object) error {
	given := readSettings(body)
	if err := body.Finish(); err != nil {
		return err
	}
	if err := h.verify(c, &given, c.sub); err != nil {
		return err
	}
	s, err := h.update(c, func(s *Subscription) error {
		before := s.limits()
		err := given.apply(s, h.now())
		if s.limits() != before || given.webhook != nil && s.Pushing() {
			s.write(client.Entry{Kind: "patch"})
		}
		return err
	})
	if err != nil {
		return err
	}
	view, err := h.view(c.ctx, &s)
	if err != nil {
		return err
	}
	view.Delivery.Secret = given.madeSecret
	return c.Answer(http.StatusOK, view)
}

// limits are all that a patch can set.
type limits struct {
	batchWindowS, minIntervalS, leaseS float64
	budget                             client.Budget
	parkAfter                          int
	webhook                            Webhook
}

func (s *Subscription) limits() limits {
	return limits{s.BatchWindowS, s.MinIntervalS, s.LeaseS, s.Budget, s.ParkAfter, s.Webhook}
}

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
		if s := new(float64); o.Number(name, s, 0, day) {
			return s
		}
		return nil
	}
	given.batchWindowS = duration("batch_window_s")
	given.minIntervalS = duration("min_interval_s")
	given.leaseS = duration("lease_s")
	if n := new(int); o.Integer("park_after", n, 1, 1e6) {
		given.parkAfter = n
	}
	if o.TakeNull("budget") {
		given.budget = &client.Budget{}
	}
	o.Child("budget", func(o *object) {
		given.budget = &client.Budget{}
		o.Require("wakes", "per_s")
		o.Integer("wakes", &given.budget.Wakes, 1, 1e6)
		o.Positive("per_s", &given.budget.PerS, 31*day)
	})
	o.Child("delivery", given.readDelivery)
	return given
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
		s.Retry = Retry{Wake: s.Retry.Wake}
		if !s.Pushing() {
			s.Retry = Retry{}
		}
	}
	if s.Pushing() && s.LeaseS == 0 {
		if given.leaseS != nil {
			return invalidRequest.Errorf(`"lease_s" must be above 0 for push`)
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
