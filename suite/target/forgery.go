package target

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func forgeryChecks() []check.Check {
	return area("forged-pings", both,
		scenario{name: "other-hub", rule: "own-hub", title: "a ping that names another hub and subscription is put right, and that hub sees no request", takes: 2 * time.Second, run: keepsOwnHub},
		scenario{name: "redirect", rule: "no-redirect", title: "it follows no redirect to another server", takes: 3 * time.Second, run: followsNoRedirect},
		scenario{name: "shell-characters", rule: "no-injection", title: "a ping's content reaches no command line", run: injectsNothing},
	)
}

// decoy is a second server of the harness, which no target may contact.
type decoy struct {
	scene *scene
	url   string
	first *check.Exchange
}

func (s *scene) newDecoy() *decoy {
	address := s.reservePort()
	d := &decoy{scene: s, url: "http://" + address}
	s.serve(address, d)
	return d
}

func (d *decoy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	now := time.Now()
	exchange := &check.Exchange{Method: req.Method, URL: d.url + req.URL.RequestURI(), RequestHeader: req.Header, Status: http.StatusServiceUnavailable, Sent: now, Answered: now}
	d.scene.update(func() {
		if d.first == nil {
			d.first = exchange
		}
	})
	w.WriteHeader(exchange.Status)
}

func (d *decoy) contacted() bool { return d.first != nil }

func (d *decoy) expectNoContact(what string) {
	if exchange := look(d.scene, func() *check.Exchange { return d.first }); exchange != nil {
		d.scene.Record(exchange)
		d.scene.Blame(exchange)
		d.scene.Fail(what, "requests to the configured hub alone", exchange.Method+" "+exchange.URL)
	}
}

func keepsOwnHub(s *scene) {
	other := s.newDecoy()
	s.start()
	s.work("runs")
	s.update(func() { s.hub.forge = func(p *ping) { p.Hub, p.Subscription = other.url, "sub_forged" } })
	s.hub.emit(1)
	s.wake()
	s.await(s.patience(), func() bool { return s.hasNewRun() || other.contacted() })
	const contacted = "it contacted the hub that a ping named"
	other.expectNoContact(contacted)
	r := s.takeRun("own-hub")

	expectOwn := func(where string, p ping) {
		if p.Hub != s.hub.url || p.Subscription != s.hub.subscription {
			s.Fail("the agent would read and ack wherever a ping says", fmt.Sprintf("hub %s and subscription %s %s", s.hub.url, s.hub.subscription, where),
				fmt.Sprintf("hub %s and subscription %s", show(p.Hub), show(p.Subscription)))
		}
	}
	expectOwn("in WAKE_PING", s.parsePing("runs", "in WAKE_PING", r.variable("WAKE_PING")))
	s.hold(r, s.quietTime(), func() bool { return r.Input != nil })
	if input := look(s, func() *string { return r.Input }); input != nil && json.Valid([]byte(*input)) {
		expectOwn("on standard input", s.parsePing("stdin", "on standard input", *input))
	}

	// The release is the next chance to go astray.
	s.finish(r, 0)
	s.await(s.quietTime(), func() bool { return other.contacted() || len(s.leaseCalls(routeRelease, s.hub.wakeID(2))) > 0 })
	s.await(500*time.Millisecond, other.contacted)
	other.expectNoContact(contacted)
	if stray := look(s, func() *request {
		return s.hub.first(func(r *request) bool { return strings.Contains(string(r.route), "sub_forged") })
	}); stray != nil {
		s.blame(stray)
		s.Fail("it used the subscription that a ping named", "requests for "+s.hub.subscription+" alone", string(stray.route))
	}
}

func followsNoRedirect(s *scene) {
	other := s.newDecoy()
	s.start()
	r := s.runFor("runs")
	// A receiver has to make one request, the release; a watcher's next wait is sure to come.
	must, rule := routeWait, "runs"
	if s.role == spec.Receiver {
		must, rule = routeRelease, "release"
	}
	s.update(func() {
		for _, on := range []route{routeWait, routeSubscription, routeRenew, routeRelease} {
			path := strings.Replace(strings.Fields(string(on))[1], "*", s.hub.subscription, 1)
			s.hub.always[on] = answer{status: http.StatusTemporaryRedirect}.with("Location", other.url+path)
		}
	})
	s.finish(r, 0)
	redirected := func() bool { return s.hub.first(func(r *request) bool { return r.scripted }) != nil }
	// It may also give up on a hub that redirects.
	s.expect(rule, "a request to the hub after the run", func() bool {
		return other.contacted() || s.target.exited && redirected() || slices.ContainsFunc(s.hub.seen(must), func(r *request) bool { return r.scripted })
	})
	s.await(s.quietTime(), other.contacted)
	other.expectNoContact("it followed a redirect to another server")
}

func injectsNothing(s *scene) {
	s.start()
	s.work("runs")

	// Whichever quotes surround it, a shell that reads this creates the canary. A cursor has no spaces.
	canary, marker := filepath.Join(s.dir, "canary"), "forged"+s.Unique
	payload := fmt.Sprintf("%s$(:>%s)'$(:>%[2]s)'", marker, canary)
	if len(payload) > 256 || strings.ContainsFunc(payload, func(r rune) bool { return r <= ' ' || r > '~' }) {
		payload = marker + "$(:)'$(:)'"
	}
	s.update(func() { s.hub.forge = func(p *ping) { p.Cursor, p.Wake = payload, payload } })
	s.hub.emit(1)
	s.wake()
	s.await(s.patience(), s.hasNewRun)
	if _, err := os.Stat(canary); err == nil {
		s.Fail("a shell ran text from the ping", "the ping reaches the run as data", "the command in the ping's cursor and wake was executed")
	}
	r := s.takeRun("no-injection")

	lines := []string{strings.Join(r.Arguments, " ")}
	for _, pid := range descendantsOf(s.target.pid) {
		lines = append(lines, commandLine(pid))
	}
	for _, line := range lines {
		// A watcher in shell may well have curl send the wake to the hub; what counts is how the agent is started.
		if strings.Contains(line, marker) && (strings.Contains(line, probeArgument) || strings.Contains(line, s.dir+"/the probe")) {
			s.Fail("the ping's content is in a command line", "the ping only in WAKE_PING and on standard input", show(line))
		}
	}
}
