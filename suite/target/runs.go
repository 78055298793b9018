package target

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

// probes is the harness's side of the probe.
type probes struct {
	runs, children []*run
	// taken is how many of the runs the check has looked at.
	taken int
	// launches are the moments at which WAKE_CMD began, known sooner than the probe can report.
	launches []time.Time
}

// run is one start of the probe.
type run struct {
	probeReport
	conn net.Conn
	// launched is from after WAKE_CMD began, and started from when the probe reported.
	launched, started time.Time
	// wake is the lease that was running when it started.
	wake string
	// unasked marks a run beyond the number of pings that the hub had sent.
	unasked bool
	// dismissed is from before the probe was told to exit.
	dismissed time.Time
	ended     bool
}

func (r *run) variable(name string) string {
	for _, variable := range r.Environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// serveProbes listens for probes and returns the shell command that starts one.
func (s *scene) serveProbes() string {
	self, err := os.Executable()
	if err != nil {
		s.Inconclusive("find this program, which is also the probe: %v", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.Inconclusive("listen for the probe: %v", err)
	}
	s.Cleanup(func() { listener.Close() })
	nonce := rand.Text()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.Cleanup(func() { conn.Close() })
			go s.follow(conn, nonce)
		}
	}()
	command, err := s.probeCommand(self, probeArgument, listener.Addr().String(), nonce, probeOfRun)
	if err != nil {
		s.Inconclusive("set up the probe: %v", err)
	}
	return command
}

func (s *scene) follow(conn net.Conn, nonce string) {
	defer conn.Close()
	r := &run{conn: conn}
	reports := json.NewDecoder(io.LimitReader(conn, 16*maxProbeInput))
	if reports.Decode(&r.probeReport) != nil || r.Nonce != nonce {
		return
	}
	s.update(func() {
		r.started, r.wake, r.unasked = time.Now(), s.hub.lease, len(s.runs) >= len(s.hub.pings)
		if r.Kind == probeOfChild {
			s.children = append(s.children, r)
			return
		}
		s.runs = append(s.runs, r)
		// The latest launch is this run's or a later one's, once every run has had its own.
		if r.launched = r.started; len(s.launches) >= len(s.runs) {
			r.launched = s.launches[len(s.launches)-1]
		}
	})
	for report := (probeReport{}); reports.Decode(&report) == nil; {
		s.update(func() { r.Input = report.Input })
	}
	s.update(func() {
		r.ended = true
		// The lease expires here, so that only the checks of leases depend on a release.
		if r.Kind == probeOfRun && r.wake == s.hub.lease && !s.hub.strictLeases {
			s.hub.lease = ""
		}
	})
}

// hasNewRun reports a run that the check has not taken yet. The caller holds the lock.
func (s *scene) hasNewRun() bool { return len(s.runs) > s.taken }

// nextRun waits for the next run. If none comes, the role's rule is broken.
func (s *scene) nextRun(rule string) *run {
	what := "a run of WAKE_CMD for the ping"
	if s.taken > 0 {
		what = "another run of WAKE_CMD, for the new ping"
	}
	s.expect(rule, what, s.hasNewRun)
	return look(s, func() *run { s.taken++; return s.runs[s.taken-1] })
}

func (r *run) order(order probeOrder) { _ = json.NewEncoder(r.conn).Encode(order) }

// finish has the run exit with a status, and waits until it has.
func (s *scene) finish(r *run, status int) {
	s.update(func() { r.dismissed = time.Now() })
	r.order(probeOrder{Exit: &status})
	if !s.waitFor(s.Context().Done(), s.Slack, func() bool { return r.ended }) {
		s.Inconclusive("the probe did not exit when it was told to")
	}
}

// hold lets the run go on for d, or until the condition holds. A run that the target stops meanwhile proves nothing.
func (s *scene) hold(r *run, d time.Duration, condition func() bool) bool {
	holds := s.await(d, func() bool { return condition() || r.ended }) && look(s, condition)
	if !holds && look(s, func() bool { return r.ended || s.target.exited }) {
		s.broken("runs", "the run was cut short", "a run of a few seconds goes on until the agent exits", "the "+string(s.role)+" stopped the run, or exited")
	}
	return holds
}

// runBegun reports a run that the check has not taken, even one whose probe has not reported yet. The caller holds the lock.
func (s *scene) runBegun() bool { return s.hasNewRun() || len(s.launches) > s.taken }

// hasRunOf reports whether a run of the wake is going. The caller holds the lock.
func (s *scene) hasRunOf(wake string) bool {
	return slices.ContainsFunc(s.runs, func(r *run) bool { return r.wake == wake && !r.ended })
}
