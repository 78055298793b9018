package transport

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func TestAClientInheritsConnectionsButNoTrust(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RemoteAddr)
	}))
	defer server.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	var last *Client
	addressOfNext := func(trusted []byte) (string, error) {
		c, err := New(check.HubEnv{URL: server.URL, CACert: trusted})
		g.Expect(err).NotTo(HaveOccurred())
		c.HTTP.IdleConnTimeout = time.Hour
		c.Inherit(last)
		last = c
		e, err := c.Send(t.Context(), Request{Method: http.MethodGet, Target: "/info"}, time.Minute)
		return string(e.ResponseBody), err
	}

	first, err := addressOfNext(certificate)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(addressOfNext(certificate)).To(Equal(first))
	_, err = addressOfNext(nil)
	g.Expect(err).To(MatchError(ContainSubstring("certificate")))
}

func TestOnlyTheFirstRefusalsOfARequestCountAgainstThePace(t *testing.T) {
	g := NewWithT(t)
	attempts := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if attempts++; attempts <= tellingRefusals+2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	c, err := New(check.HubEnv{URL: server.URL})
	g.Expect(err).NotTo(HaveOccurred())
	refused := 0
	c.Pace = NewPace(false, func(told check.Tally) bool { refused += told.Refused; return false }, func(time.Time, bool) {})

	e, err := c.Patiently(t.Context(), Request{Method: http.MethodGet, Target: "/info"}, time.Minute,
		func(r Request) (*check.Exchange, error) { return c.Send(t.Context(), r, time.Minute) })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(e.Status).To(Equal(http.StatusOK))
	g.Expect(refused).To(Equal(tellingRefusals))
}

func TestRefusingAClientThatLeftDoesNotCountAgainstThePace(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	c, err := New(check.HubEnv{URL: server.URL})
	g.Expect(err).NotTo(HaveOccurred())
	c.Pace = NewPace(false, func(check.Tally) bool { return false }, func(time.Time, bool) {})

	e, err := c.Send(t.Context(), Request{Method: http.MethodGet, Target: "/info", HalfClose: true}, time.Minute)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(e.Refused()).To(BeTrue())
	g.Expect(c.Pace.tally.Refused).To(BeZero())
}
