//go:build unix

package trials

import (
	"net"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// reservePort returns an address on which nothing listens. An open connection keeps the system from giving its port
// to another test before the receiver has taken it.
func reservePort(t *testing.T) string {
	g := NewWithT(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	outer, err := net.Dial("tcp", listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { outer.Close() })
	inner, err := listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { inner.Close() })
	return listener.Addr().String()
}

// runHosted deploys a variant of the receiver, with the reference agent, once the suite has said how to configure it.
func runHosted(t *testing.T, variant, focus string) *report.Report {
	g := NewWithT(t)
	receivers, err := references.Targets(variant)
	g.Expect(err).NotTo(HaveOccurred())
	agents, _ := references.Targets("")
	address := reservePort(t)
	deploy := func(variables []string) {
		cmd := procgroup.Shell(receivers[spec.Receiver])
		cmd.Env = append(os.Environ(), "WAKE_LISTEN="+address, "WAKE_CMD="+agents[spec.Agent])
		cmd.Env = append(cmd.Env, variables...)
		receiver, err := procgroup.Start(cmd)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { receiver.Stop(5 * time.Second) })
	}
	result, err := suite.Run(t.Context(), suite.Config{Focus: focus, Hosted: suite.HostedReceiver{
		URL: "http://" + address + "/wake?code=a-key-of-the-platform", Configure: deploy, Wait: time.Minute,
	}})
	g.Expect(err).NotTo(HaveOccurred())
	return result
}

// Each check that applies to a hosted receiver has to catch, by URL alone, the faults that it catches on this machine.
func TestTheFaultsOfAHostedReceiverAreCaught(t *testing.T) {
	testdepth.OnlyInFull(t)
	t.Parallel()
	var running errgroup.Group
	running.SetLimit(FocusedAtOnce)
	for _, c := range Catches() {
		if c.Fault.Role != string(spec.Receiver) || strings.Contains(c.Check.Condition, "same machine") {
			continue
		}
		running.Go(func() error {
			t.Run(c.Fault.Name, func(t *testing.T) {
				result := runHosted(t, c.Fault.Name, exactly(c.Check.ID))
				if err := c.judge(result); err != nil {
					t.Error(err)
				}
				for _, e := range result.Checks[0].Exchanges {
					NewWithT(t).Expect(e.URL).NotTo(ContainSubstring("a-key-of-the-platform"))
				}
			})
			return nil
		})
	}
	_ = running.Wait()
}
