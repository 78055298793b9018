package conformance

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheRerunGivesAStartedHubItsToken(t *testing.T) {
	t.Parallel()
	const token = "it's-the-token"
	cmd := runCommand()
	if err := cmd.ParseFlags([]string{"--start", "hub --token " + token + " --port 0", "--token", token}); err != nil {
		t.Fatal(err)
	}
	line := commandLine(cmd)
	shell := exec.Command("sh", "-c", "printf '%s\\n' "+line)
	shell.Env = append(os.Environ(), "WAKE_TOKEN="+token)
	output, _ := shell.CombinedOutput()
	if strings.Contains(line, "the-token") || !strings.Contains(string(output), "\nhub --token "+token+" --port 0\n") {
		t.Errorf("%s gives:\n%s", line, output)
	}
}
