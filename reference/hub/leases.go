package hub

import "time"

func (h *Hub) renew(c *call, body *object) error {
	return h.changeLease(c, body, func(s *Subscription, now time.Time) { s.startLease(s.Lease.Wake, now) })
}

func (h *Hub) release(c *call, body *object) error {
	return h.changeLease(c, body, func(s *Subscription, _ time.Time) { s.Lease = Lease{} })
}

func (h *Hub) changeLease(c *call, body *object, change func(*Subscription, time.Time)) error {
	var wake string
	if !body.Text("wake", &wake) {
		return invalidRequest.Errorf(`"wake" is required, as the string that the ping had`)
	}
	_, err := h.update(c, func(s *Subscription) error {
		now := h.now()
		if !s.leased(now) || s.Lease.Wake != wake {
			return leaseLost.Errorf("that wake holds no running lease")
		}
		change(s, now)
		return nil
	})
	if err != nil {
		return err
	}
	return c.NoContent()
}
