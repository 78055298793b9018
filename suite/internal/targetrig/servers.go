package targetrig

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Ports that a check gives away or reopens lie below the range from which systems hand out ephemeral ones,
// where another process could take them in between.
const firstPort, portCount = 20000, 12000

// reservePort returns a free loopback address that no other check, of any run, takes until this one has ended.
func (r *rig) reservePort() string {
	var err error
	for range 200 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.N(portCount))
		// The UDP port of the same number is the lock.
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		var trial net.Listener
		if trial, err = net.Listen("tcp", address); err != nil {
			lock.Close()
			continue
		}
		trial.Close()
		ginkgo.DeferCleanup(func() { lock.Close() })
		return address
	}
	r.Inconclusive("find a free loopback port: %v", err)
	return ""
}

// UnusedURL is that of a loopback port on which nothing listens.
func (t *Target) UnusedURL() string { return "http://" + t.reservePort() }

// serve serves handler at a reserved address until the check ends, or the server is closed.
func (r *rig) serve(address string, handler http.Handler) *http.Server {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		r.Inconclusive("listen: %v", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	ginkgo.DeferCleanup(func() { server.Close() })
	return server
}

// Decoy is a second server of the harness, which no target may contact.
type Decoy struct {
	URL   string
	rig   *rig
	first *check.Exchange
}

// NewDecoy serves one until the check ends.
func (r *rig) NewDecoy() *Decoy {
	if r.hosted != nil {
		return r.hosted.decoy
	}
	address := r.reservePort()
	d := &Decoy{URL: "http://" + address, rig: r}
	r.serve(address, d)
	return d
}

func (d *Decoy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	now := time.Now()
	exchange := &check.Exchange{Method: req.Method, URL: d.URL + req.URL.RequestURI(), RequestHeader: req.Header,
		Status: http.StatusServiceUnavailable, Sent: now, Answered: now}
	d.rig.update(func() { d.first = cmp.Or(d.first, exchange) })
	w.WriteHeader(exchange.Status)
}

// Contacted reports whether it has had a request.
func (d *Decoy) Contacted() bool { return locked(d.rig, func() bool { return d.first != nil }) }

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
