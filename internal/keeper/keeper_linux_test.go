package keeper

import (
	"bytes"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func runKept(t *testing.T, line string) (output []byte, status int) {
	cmd := exec.Command("/bin/sh", "-c", line)
	_, release, err := Wrap(cmd, 10*time.Millisecond)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	defer release()
	output, _ = cmd.Output()
	return bytes.TrimSpace(output), cmd.ProcessState.ExitCode()
}

func TestTheExitStatusIsTheCommands(t *testing.T) {
	for line, want := range map[string]int{"exit 0": 0, "exit 75": 75, "kill -9 $$": 137} {
		_, status := runKept(t, line)
		NewWithT(t).Expect(status).To(Equal(want), line)
	}
}

func TestAnOrphanThatIgnoresSIGTERMIsGoneWhenTheKeeperIs(t *testing.T) {
	output, _ := runKept(t, `trap '' TERM; (setsid sleep 300 >/dev/null 2>&1 & echo $!)`)
	orphan, err := strconv.Atoi(string(output))
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(syscall.Kill(orphan, 0)).To(MatchError(syscall.ESRCH))
}
