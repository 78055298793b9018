package suitetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestFromAnotherModule(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	repository, err := filepath.Abs("../..")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.CopyFS(dir, os.DirFS("testdata/consumer"))).To(Succeed())
	// The repository's own versions, so that nothing has to be downloaded.
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(repository, name))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.WriteFile(filepath.Join(dir, name), data, 0o600)).To(Succeed())
	}
	start := func(passes bool, env string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), strings.Fields(env)...)
		out, err := cmd.CombinedOutput()
		g.Expect(err == nil).To(Equal(passes), "%q: %v\n%s", args, err, out)
		return string(out)
	}
	const module = "github.com/wakespec/wakespec"
	start(true, "GOWORK=off", "go", "mod", "edit", "-module=example.com/consumer", "-require="+module+"@v0.0.0", "-replace="+module+"="+repository)
	start(true, "GOWORK=off", "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", "consumer.exe")

	const check = "TestConformance/hub/cursor-idempotency/ack-without-cursor"
	test := []string{filepath.Join(dir, "consumer.exe"), "-test.v", "-test.run=" + check}
	twice := start(true, "", append(test, "-test.count=2")...)
	g.Expect(strings.Count(twice, "--- PASS: "+check)).To(Equal(2), twice)
	g.Expect(twice).To(ContainSubstring("checks run: 1\n"))
	g.Expect(start(false, "FAULT=1", test...)).To(And(ContainSubstring("--- FAIL: "+check), ContainSubstring("(MUST)"), ContainSubstring("409 Conflict")))
	g.Expect(start(true, "FAULT=1 BASELINE=known.json", test...)).To(ContainSubstring("known failure: on the list"))
	g.Expect(start(false, "BASELINE=known.json", test...)).To(ContainSubstring("the baseline is stale"))
}

func TestWantedByNeverDropsASelectedCheck(t *testing.T) {
	ids := []string{"hub/ack/stale", "hub/ack/moves", "hub/push/stale"}
	for pattern, want := range map[string][]string{
		"": ids, "TestHub": ids, "TestHub/sqlite": ids, "TestHub/sqlite/hub/ack": ids[:2], "^TestHub$/^sqlite$/^hub$/^ack$/^moves$": ids[1:2],
		"////stale": {ids[0], ids[2]}, "TestHub/sqlite/other": {}, "TestOther/x/y|TestHub": ids, "TestHub/[a/s]qlite/hub": ids,
	} {
		NewWithT(t).Expect(wantedBy(pattern, "TestHub/sqlite", ids)).To(Equal(want), pattern)
	}
}
