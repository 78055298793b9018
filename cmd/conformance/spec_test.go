package main

import (
	"path"
	"strings"
	"testing"

	"github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
)

// copySpec writes the built-in standard to a folder.
func (w workspace) copySpec(dir string) string {
	for file, data := range spec.Embedded().Files {
		w.write(path.Join(dir, file), string(data))
	}
	return dir
}

func (w workspace) replace(file, from, to string) {
	w.t.Helper()
	w.Expect(w.read(file)).To(gomega.ContainSubstring(from))
	w.write(file, strings.Replace(w.read(file), from, to, 1))
}

func TestSpecLint(t *testing.T) {
	w := newWorkspace(t)
	w.Expect(w.conformance(0, "spec", "lint")).To(gomega.Equal("0 problems in the built-in standard.\n"))
	w.Expect(w.conformance(2, "spec", "lint", "nowhere")).To(gomega.ContainSubstring("no copy of the standard"))

	w.replace(w.copySpec("spec")+"/wake.md", "**ack-isolated**", "**ack-alone**")
	renamed, _ := spec.Embedded().Requirement("ack-isolated")
	w.Expect(w.conformance(1, "spec", "lint")).To(gomega.And(
		gomega.ContainSubstring("wake.md:%d: ack-alone has no check", renamed.Line),
		gomega.ContainSubstring("wake.md:%d: ack-alone has no fault", renamed.Line),
		gomega.ContainSubstring(`"ack-isolated", which does not exist`)))
}

func TestSpecDiff(t *testing.T) {
	w := newWorkspace(t)
	older, newer := w.copySpec("old"), w.copySpec("new")
	w.Expect(w.conformance(0, "spec", "diff", older, newer)).To(gomega.Equal("0 changes, 0 breaks.\n"))
	w.conformance(2, "spec", "diff", older, "nowhere")

	w.replace("new/wake.md", "An ack MUST NOT touch", "An ack MUST NOT affect")
	w.Expect(w.conformance(1, "spec", "diff", older, newer)).To(gomega.ContainSubstring("--accept ack-isolated"))
	w.conformance(0, "spec", "diff", older, newer, "--accept", "ack-isolated")

	w.replace("new/wake.md", "(SHOULD, core): `max_wait_s` SHOULD", "(MUST, core): `max_wait_s` MUST")
	w.replace("new/schemas/event.json", `"subject": {"type": "string", "minLength": 1},`, "")
	w.Expect(w.conformance(1, "spec", "diff", older, newer, "--accept", "ack-isolated")).To(gomega.And(
		gomega.MatchRegexp(`wake.md:\d+: BREAK: changed wait-long .*SHOULD became MUST`),
		gomega.MatchRegexp(`event.json:\d+: BREAK: .*\n.*removed the optional property .*subject`)))
	w.Expect(w.conformance(2, "spec", "diff", older, newer, "--accept", "wait-long")).To(gomega.ContainSubstring("cannot be accepted"))
}

func TestAChangedSchemaInAWorkingCopyChangesARun(t *testing.T) {
	w := newWorkspace(t)
	run := []string{"run", "--spec", w.copySpec("copy"), "--focus", "^info-format$"}
	w.conformance(0, run...)
	w.replace("copy/schemas/info.json", `"required": ["spec",`, `"required": ["motto", "spec",`)
	w.Expect(w.conformance(1, run...)).To(gomega.ContainSubstring("motto"))
}
