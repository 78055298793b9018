package compat

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite/report"
)

// The baseline and the hub's report come from this check, on a hub with this fault.
const (
	failingCheck = "hub/cursor-idempotency/stale-ack"
	hubFault     = "stale-ack-rewinds"
)

// agent.json is a complete report, and signed. hub.json is of one check, which failed.
func TestReportVerifies(t *testing.T) {
	eachFrozenRelease(t, func(t *testing.T, release string) {
		u := user{t: t, home: filepath.Join(release, "reports")}
		u.run(0, "conformance", "report", "verify", "agent.json")
		u.run(0, "conformance", "report", "verify", "agent.json", "--key", "key.pub")
		u.run(0, "conformance", "report", "verify", "agent.dsse.json", "--key", "key.pub")
		u.run(0, "conformance", "report", "diff", "agent.json", "agent.dsse.json")

		makeKeys(t, filepath.Join(u.home, "other.pem"), filepath.Join(u.home, "other.pub"))
		u.run(1, "conformance", "report", "verify", "agent.dsse.json", "--key", "other.pub")
		u.run(1, "conformance", "report", "verify", "hub.json")
	})
}

func TestReportRenders(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		u := user{t: t, home: filepath.Join(release, "reports")}
		for file, content := range map[string]string{
			"hub.json": "hub.json", "agent.json": "agent.json", "agent.dsse.json": "agent.json",
		} {
			u.run(0, "conformance", "report", "render", file,
				"--json", "out.json", "--html", "out.html", "--junit", "out.xml", "--markdown", "out.md")
			released := read(t, u.home, content)
			expectNoLoss(t, file, withoutFormat(t, released), read(t, u.home, "out.json"))

			g := NewWithT(t)
			g.Expect(read(t, u.home, "out.md")).To(ContainSubstring("sample-" + strings.TrimSuffix(content, ".json")))
			for _, c := range decode[struct{ Checks []struct{ ID string } }](t, released).Checks {
				g.Expect(read(t, u.home, "out.html")).To(ContainSubstring(c.ID))
				g.Expect(read(t, u.home, "out.xml")).To(ContainSubstring(c.ID))
			}
		}
	})
}

// These reports say how their runs were limited, and each has a member that the first release lacked.
func TestReportKeepsItsLimits(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		u := user{t: t, home: filepath.Join(release, "reports")}
		for file, members := range map[string][]string{
			"hub.json":    {"claimed", "signatures"},
			"narrow.json": {"rate", "shared", "narrow_keys", "withheld"},
			"hosted.json": {"hosted"},
		} {
			u.run(0, "conformance", "report", "render", file, "--json", "out.json", "--html", "out.html")
			expectNoLoss(t, file, withoutFormat(t, read(t, u.home, file)), read(t, u.home, "out.json"))
			for _, member := range members {
				NewWithT(t).Expect(read(t, u.home, "out.json")).To(ContainSubstring(`%q:`, member))
			}
		}
	})
}

// TestBaselineGates shows that the stored signature is still that of the failure. This shows that it counts.
func TestBaselineKnowsOnlyItsSignatures(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		u := user{t: t, home: filepath.Join(release, "reports")}
		baseline, err := report.ReadBaseline(filepath.Join(u.home, "baseline.json"))
		check(t, err)
		NewWithT(t).Expect(baseline.KnownFailures).To(HaveExactElements(HaveField("Signatures", HaveLen(1))))
		baseline.KnownFailures[0].Signatures[0] = "another failure"
		other, err := baseline.JSON()
		check(t, err)
		write(t, filepath.Join(u.home, "baseline.json"), string(other))
		u.run(1, append(runFailingCheck(t, hubFault), "--baseline", "baseline.json")...)
	})
}

func TestBaselineGates(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		u := user{t: t, home: filepath.Join(release, "reports")}
		baseline, err := report.ReadBaseline(filepath.Join(u.home, "baseline.json"))
		check(t, err)
		rewritten, err := baseline.JSON()
		check(t, err)
		expectNoLoss(t, "the baseline", withoutFormat(t, read(t, u.home, "baseline.json")), string(rewritten))

		broken, mended := runFailingCheck(t, hubFault), runFailingCheck(t)
		u.run(1, broken...)
		u.run(0, append(broken, "--baseline", "baseline.json")...)
		u.run(0, mended...)
		NewWithT(t).Expect(u.run(1, append(mended, "--baseline", "baseline.json")...)).To(ContainSubstring("stale"))
	})
}

// withoutFormat lets today's code write a later format than it read.
func withoutFormat(t *testing.T, stored string) string {
	members := decode[map[string]any](t, stored)
	delete(members, "format")
	return encode(t, members)
}

// runFailingCheck starts a hub with the faults, and returns the command that runs the one check on it.
func runFailingCheck(t *testing.T, faultNames ...string) []string {
	h, err := faults.New(hub.Config{OperatorToken: operatorToken}, faultNames...)
	check(t, err)
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	t.Cleanup(h.Close)
	focus := "^" + failingCheck + "$"
	return []string{"conformance", "run", "--hub", server.URL, "--token", operatorToken, "--focus", focus}
}

func makeKeys(t *testing.T, privateFile, publicFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	write(t, privateFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	der, err = x509.MarshalPKIXPublicKey(public)
	check(t, err)
	write(t, publicFile, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

func recordReports(t *testing.T, release string) {
	u := user{t: t, home: filepath.Join(release, "reports")}
	write(t, filepath.Join(u.home, "baseline.json"), "")
	run := append(runFailingCheck(t, hubFault), "--name", "sample-hub", "--seed", "1")
	u.run(1, append(run, "--json", "hub.json")...)
	u.run(0, append(run, "--baseline", "baseline.json", "--update-baseline")...)

	u.run(0, "conformance", "target", "--agent", "wake agent --echo", "--json", "agent.json",
		"--name", "sample-agent", "--version", "1.2.3", "--note", "A sample.", "--seed", "1")
	privateKey := filepath.Join(t.TempDir(), "key.pem")
	makeKeys(t, privateKey, filepath.Join(u.home, "key.pub"))
	u.run(0, "conformance", "report", "sign", "agent.json", "--key", privateKey)
	recordNarrowReport(u)
	recordHostedReport(u)
}

func recordNarrowReport(u user) {
	h := startHub(u.t, filepath.Join(u.t.TempDir(), "hub.db"))
	subscriber := h.must("POST /keys", `{"role": "subscriber"}`)
	emitter := h.must("POST /keys", `{"role": "emitter", "source": "sample"}`)
	u.variables = []string{"WAKE_SUBSCRIBER_KEY=" + subscriber.Token, "WAKE_EMITTER_KEY=" + emitter.Token}
	u.run(0, "conformance", "run", "--hub", h.url, "--shared", "--rate", "100", "--focus", "/(stale-ack|invalid-keys)$",
		"--name", "sample-narrow", "--seed", "1", "--json", "narrow.json")
}

func recordHostedReport(u user) {
	receiver := "127.0.0.1:" + freePort(u.t)
	certify := []string{
		"conformance", "target", "--receiver-url", "http://" + receiver + "/wake",
		"--callback-listen", "127.0.0.1:" + freePort(u.t),
	}
	u.variables = []string{"WAKE_RECEIVER_KEY=sample-receiver-key"}
	deployed := user{t: u.t, home: u.t.TempDir()}
	deployed.variables = strings.Fields(u.run(0, append(certify, "--print-config")...))
	deployed.startUntil(ContainSubstring("listening on"), "wake", "watch", "--echo", "--listen", receiver)
	u.run(0, append(certify, "--focus", "/receiver-sends-token$", "--name", "sample-hosted", "--seed", "1",
		"--json", "hosted.json")...)
}
