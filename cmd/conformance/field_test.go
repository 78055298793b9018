package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/reference/hub"
)

// defaultNginx has every setting at its default, apart from where it keeps its files.
const defaultNginx = `daemon off; master_process off; pid nginx.pid;
events { worker_connections 4096; }
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server { listen %s; location /wake/ { proxy_pass %s/; } }
}`

// behindNginx returns the URL of a front for the reference hub, and the hub's own.
func behindNginx(t *testing.T, token string, variants ...string) (front, direct string) {
	g := NewWithT(t)
	nginx, err := exec.LookPath("nginx")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("nginx is not installed")
	}
	g.Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	front = "http://" + listener.Addr().String() + "/wake"

	config := hub.Config{OperatorToken: token, PublicURL: front, TestClock: true, AllowPrivateTargets: true}
	reference, _, err := references.NewHub(config, variants...)
	g.Expect(err).NotTo(HaveOccurred())
	direct, stop, err := references.Serve(reference)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { reference.Close(); stop() })

	dir := t.TempDir()
	settings := filepath.Join(dir, "nginx.conf")
	g.Expect(os.WriteFile(settings, fmt.Appendf(nil, defaultNginx, listener.Addr(), direct), 0o600)).To(Succeed())
	cmd := exec.Command(nginx, "-p", dir, "-c", settings, "-e", "stderr")
	cmd.Stderr = t.Output()
	listener.Close() // it has kept the port until now
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	g.Eventually(func() error {
		answer, err := http.Get(front + "/info")
		if err == nil {
			answer.Body.Close()
		}
		return err
	}, "30s").Should(Succeed())
	return front, direct
}

func TestTheReferenceIsConformantBehindDefaultNginx(t *testing.T) {
	g := NewWithT(t)
	const token = "the-operator-token"
	front, direct := behindNginx(t, token)
	focus := testdepth.Focus(" --focus 'hub/(contract|events|robustness)/'", "")
	output, status := inEmptyFolder(t, "conformance run --hub "+front+focus, "WAKE_TOKEN="+token)
	g.Expect(status).To(BeZero(), output)
	if focus == "" {
		g.Expect(output).To(ContainSubstring("The hub is conformant."))
	}
	output, _ = inEmptyFolder(t, "conformance clean --dry-run --hub "+direct, "WAKE_TOKEN="+token)
	g.Expect(output).To(Equal("Would remove 0 subscriptions and keys.\n"))

	front, _ = behindNginx(t, token, "stale-ack-rewinds")
	output, status = inEmptyFolder(t, "conformance run --focus ack-monotonic --hub "+front, "WAKE_TOKEN="+token)
	g.Expect(status).To(Equal(1), output)
}

func TestARunFitsIntoFewFiles(t *testing.T) {
	testdepth.OnlyInFull(t)
	output, status := inEmptyFolder(t, "ulimit -n 256 && conformance run --focus 'hub/(lists|push-failures)/|target/acking'")
	NewWithT(t).Expect(status).To(BeZero(), output)
}

func TestARerunTakesWhatDidNotPass(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	url, token, stop, err := references.StartHub("stale-ack-rewinds")
	g.Expect(err).NotTo(HaveOccurred())
	defer stop()
	dir := t.TempDir()
	env := []string{"HUB_URL=" + url, "WAKE_TOKEN=" + token, "D=" + dir}
	output, status := inEmptyFolder(t, `conformance run --focus 'idempotency/stale-ack$' --focus info/format --shared --json "$D/1.json"
		conformance run --rerun "$D/1.json" --json "$D/2.json"`, env...)
	g.Expect(status).To(Equal(1), output)
	first, second := parseReportFile(t, dir+"/1.json"), parseReportFile(t, dir+"/2.json")
	g.Expect(first.Checks).To(ContainElement(HaveField("ID", "hub/info/format")))
	g.Expect(second.Checks).To(And(HaveLen(first.Count("fail")), HaveEach(HaveField("Status", BeEquivalentTo("fail")))))

	g.Expect(second.Settings.Shared).To(BeTrue())

	stop()
	output, status = inEmptyFolder(t, `conformance run --json "$D/2.json"`, env...)
	g.Expect(status).To(Equal(2), output)
	g.Expect(dir + "/2.json").NotTo(BeAnExistingFile())
}

func TestARerunKeepsHostileAndFill(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	url, token, stop, err := references.StartHub()
	g.Expect(err).NotTo(HaveOccurred())
	defer stop()
	dir := t.TempDir()
	env := []string{"HUB_URL=" + url, "WAKE_TOKEN=" + token, "D=" + dir}
	output, status := inEmptyFolder(t, `conformance run --focus hub/info/format --hostile --fill 7 --json "$D/1.json"
		sed 's/"status": "pass"/"status": "error"/' "$D/1.json" >"$D/2.json"
		conformance run --rerun "$D/2.json" --json "$D/3.json"`, env...)
	g.Expect(status).To(BeZero(), output)
	g.Expect(parseReportFile(t, dir+"/3.json").Notes).To(
		ContainElements(ContainSubstring("--hostile"), ContainSubstring("--fill 7")))
}

func TestATargetThatExitsAtOnceIsSaidTo(t *testing.T) {
	t.Parallel()
	output, _ := inEmptyFolder(t, "conformance target --receiver false --focus receiver-challenge")
	NewWithT(t).Expect(output).To(ContainSubstring("it exited with status 1"))
}

func TestAStartedHubEndsWithARunThatIsKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	t.Parallel()
	g := NewWithT(t)
	file := filepath.Join(t.TempDir(), "pid")
	cmd := exec.Command("conformance", "run", "--start", "sleep 600 & echo $! > "+file+"; wait")
	g.Expect(cmd.Start()).To(Succeed())
	pid := 0
	g.Eventually(func() (err error) {
		text, _ := os.ReadFile(file)
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	}, "30s").Should(Succeed())
	g.Expect(cmd.Process.Signal(syscall.SIGKILL)).To(Succeed())
	_ = cmd.Wait()
	g.Eventually(func() string {
		commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(commandLine)
	}, "30s").Should(BeEmpty())
}
