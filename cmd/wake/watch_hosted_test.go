//go:build unix

package main

import (
	"net"
	"os/exec"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestTheReferenceReceiverPassesByURLAlone(t *testing.T) {
	g := NewWithT(t)
	// The port is held until the receiver takes it.
	port, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer port.Close()
	cmd := exec.Command("wake", "watch")
	cmd.Env = cleanEnv(t, "WAKE_LISTEN="+port.Addr().String(), "WAKE_CMD=wake agent --echo")
	var notStarted error
	deploy := func(variables []string) {
		cmd.Env = append(cmd.Env, variables...)
		port.Close()
		receiver, err := procgroup.Start(cmd)
		if notStarted = err; err == nil {
			t.Cleanup(func() { receiver.Stop(5 * time.Second) })
		}
	}
	var result *report.Report
	var running errgroup.Group
	running.Go(func() (err error) {
		result, err = suite.Run(t.Context(), suite.Config{Hosted: suite.HostedReceiver{
			URL: "http://" + port.Addr().String() + "/wake?code=a-key-of-the-platform", Configure: deploy, Wait: patience,
		}})
		return err
	})
	// The run mostly sleeps, so it has begun without waiting for its turn among the parallel tests.
	t.Parallel()
	err = running.Wait()
	g.Expect(notStarted).NotTo(HaveOccurred())
	g.Expect(err).NotTo(HaveOccurred())

	for _, c := range result.Checks {
		if c.Status != report.Pass && !c.NotApplicable {
			t.Errorf("%s: %s\n%s", c.ID, c.Status, c.Message)
		}
	}
	g.Expect(result.Spec.Version).To(Equal("0.2"))
	g.Expect(result.Summary()).To(HavePrefix("Passes receiver (hosted). Not tested in full: receiver-stdin, "))
	g.Expect(result.Verify()).To(Succeed())
	result.Settings.Hosted = false
	g.Expect(result.Verify()).To(MatchError(ContainSubstring("although the receiver is not hosted")))
}
