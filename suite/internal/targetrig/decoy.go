package targetrig

import (
	"net/http"
	"time"

	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Decoy is a second server of the harness, which no target may contact.
type Decoy struct {
	URL   string
	rig   *rig
	first *check.Exchange
}

// NewDecoy serves one until the check ends.
func (t *Target) NewDecoy() *Decoy {
	address := t.reservePort()
	d := &Decoy{URL: "http://" + address, rig: t.rig}
	t.serve(address, d)
	return d
}

func (d *Decoy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	now := time.Now()
	exchange := &check.Exchange{Method: req.Method, URL: d.URL + req.URL.RequestURI(), RequestHeader: req.Header,
		Status: http.StatusServiceUnavailable, Sent: now, Answered: now}
	d.rig.update(func() {
		if d.first == nil {
			d.first = exchange
		}
	})
	w.WriteHeader(exchange.Status)
}

// Contacted reports whether it has had a request.
func (d *Decoy) Contacted() bool { return locked(d.rig.monitor, func() bool { return d.first != nil }) }

// BeLeftAlone matches a decoy that has had no request. If it has, the report points at the first.
func BeLeftAlone() types.GomegaMatcher {
	return check.Matcher("requests to the configured hub alone", func(d *Decoy) (bool, string) {
		if !d.Contacted() {
			return true, ""
		}
		d.rig.Record(d.first)
		d.rig.Blame(d.first)
		return false, d.first.Method + " " + d.first.URL
	})
}
