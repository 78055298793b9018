package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"go.yaml.in/yaml/v3"
)

func (w workspace) fromRepository(name string) string {
	data, err := os.ReadFile("../../" + name)
	w.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// action runs the suite's step of action.yml as a runner would, with this binary in place of the one that it builds.
func (w workspace) action(status int, inputs map[string]string) string {
	w.t.Helper()
	if runtime.GOOS == "windows" {
		w.t.Skip("needs bash and symbolic links")
	}
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	w.Expect(yaml.Unmarshal([]byte(w.fromRepository("action.yml")), &action)).To(Succeed())
	for _, step := range action.Runs.Steps {
		w.Expect(step.Run).NotTo(ContainSubstring("${{"), "an expression in a script is run as code")
	}
	repository, err := filepath.Abs("../..")
	w.Expect(err).NotTo(HaveOccurred())
	binary, err := exec.LookPath("conformance")
	w.Expect(err).NotTo(HaveOccurred())
	temp := w.t.TempDir()
	w.Expect(os.Symlink(filepath.Dir(binary), filepath.Join(temp, "wakespec"))).To(Succeed())

	step := action.Runs.Steps[len(action.Runs.Steps)-1]
	w.Expect(step.Env).To(HaveLen(len(action.Inputs)), "every input reaches the script")
	env := []string{"GITHUB_ACTION_PATH=" + repository, "RUNNER_TEMP=" + temp, "GITHUB_STEP_SUMMARY=" + w.write("summary", ""), "GITHUB_OUTPUT=" + w.write("output", "")}
	for variable, expression := range step.Env {
		name := strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")
		w.Expect(action.Inputs).To(HaveKey(name))
		value, given := inputs[name]
		if !given {
			value = action.Inputs[name].Default
		}
		env = append(env, variable+"="+value)
	}
	return w.start(status, exec.CommandContext(w.t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.Run), env...)
}

// obeyed returns the lines of a log in which a runner would look for commands.
func obeyed(log string) (lines []string) {
	resume := ""
	for line := range strings.SplitSeq(strings.TrimSpace(log), "\n") {
		if word, stop := strings.CutPrefix(line, "::stop-commands::"); stop && resume == "" {
			resume = "::" + word + "::"
		} else if resume == "" {
			lines = append(lines, line)
		} else if line == resume {
			resume = ""
		}
	}
	return lines
}

func TestTheActionsScript(t *testing.T) {
	w := newWorkspace(t)
	const code = "$(touch owned) `touch owned`; touch owned '\" *"
	inputs := map[string]string{
		"hub": w.rudeHub("invalid_request").URL, "token": rudeToken, "profiles": "core", "output-dir": code,
		"args": "--focus=" + bothAcks + "\r\n\n  --note=" + code + "\n",
	}
	log := w.action(1, inputs)
	w.Expect(obeyed(log)).To(ConsistOf(HavePrefix("::error title=" + ackWithoutCursor + " failed::")))
	w.Expect(log).NotTo(ContainSubstring(rudeToken))
	w.Expect(w.read("summary")).To(And(ContainSubstring("**Not conformant.**"), ContainSubstring("touch owned")))
	w.Expect(w.read("output")).To(Equal("conformant=false\nexit-status=1\n"))
	w.Expect(os.ReadDir(filepath.Join(w.dir, code))).To(HaveLen(4))

	inputs["baseline"] = w.write(code+".json", `{"format": 1, "known_failures": [{"check": "`+ackWithoutCursor+`", "reason": "soon"}]}`)
	w.Expect(obeyed(w.action(0, inputs))).To(BeEmpty())
	w.Expect(w.read("summary")).To(ContainSubstring("0 new, 1 known"))

	inputs["hub"], inputs["profiles"] = code, code
	w.Expect(obeyed(w.action(2, inputs))).To(ConsistOf(ContainSubstring("could not test")))
	w.Expect(w.read("output")).To(Equal("conformant=false\nexit-status=2\n"))
	w.Expect(w.action(2, nil)).To(ContainSubstring("Nothing to test"))
	w.Expect(filepath.Join(w.dir, "owned")).NotTo(BeAnExistingFile())
}

func TestTheActionRunsTheBinaryThatItIsGiven(t *testing.T) {
	w := newWorkspace(t)
	ready := w.write("my tools/ready", "#!/bin/sh\nprintf '%s\\n' \"$@\" >arguments\n")
	for _, unusable := range []string{ready, filepath.Dir(ready), "./missing", "missing"} {
		log := w.action(2, map[string]string{"binary": unusable, "oneshot": "true"})
		w.Expect(log).To(HavePrefix("::error::The input binary names no program."))
	}

	w.Expect(os.Chmod(filepath.Join(w.dir, ready), 0o700)).To(Succeed())
	for _, role := range []string{"watcher", "receiver", "receiver-url", "agent", "oneshot", "effects"} {
		// A program that exits 0 and writes no report has tested nothing.
		log := w.action(2, map[string]string{"binary": ready, role: "./job --once", "spec-version": "0.2"})
		w.Expect(log).To(ContainSubstring("could not test"))
		w.Expect(w.read("arguments")).To(HavePrefix("target\n--" + role + "=./job --once\n--spec-version=0.2\n"))
	}

	w.action(0, map[string]string{
		"binary": "conformance", "hub": w.rudeHub("invalid_request").URL, "token": rudeToken,
		"spec-version": "0.1", "args": "--focus=" + bothAcks,
		"baseline": w.write("baseline.json",
			`{"format": 1, "known_failures": [{"check": "`+ackWithoutCursor+`", "reason": "soon"}]}`),
	})
}

// A key that missed a change would have an older suite give the verdict.
func TestTheActionsCacheKeyFollowsItsSource(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs bash")
	}
	w := newWorkspace(t)
	script := w.write("digest.sh", w.fromRepository("action/digest.sh"))
	digest := func(folder string) string {
		output := filepath.Join(w.dir, w.write("output", ""))
		w.start(0, exec.CommandContext(t.Context(), "bash", script),
			"GITHUB_ACTION_PATH="+filepath.Join(w.dir, folder), "GITHUB_OUTPUT="+output)
		return w.read("output")
	}
	w.write("one/spec/the text.md", "MUST")
	first := digest("one")
	w.Expect(first).To(MatchRegexp(`^digest=[0-9a-f]{64}\n$`))

	w.write("same/spec/the text.md", "MUST")
	w.write("same/.git/HEAD", "differs in every checkout")
	w.Expect(digest("same")).To(Equal(first))
	w.write("edited/spec/the text.md", "MAY")
	w.Expect(digest("edited")).NotTo(Equal(first))
	w.write("renamed/spec/another.md", "MUST")
	w.Expect(digest("renamed")).NotTo(Equal(first))
}

func TestTheActionFindsConformantInTheReport(t *testing.T) {
	w := newWorkspace(t)
	r := w.storedCoreReport()
	r.Conformant = true
	line := regexp.MustCompile(`grep -qx '(.*)'`).FindStringSubmatch(w.fromRepository("action/run.sh"))[1]
	w.Expect(strings.Split(w.read(w.writeReport("report.json", r)), "\n")).To(ContainElement(line))
}

func TestTheExampleWorkflowPassesActionlint(t *testing.T) {
	w := newWorkspace(t)
	actionlint, err := exec.LookPath("actionlint")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs actionlint on the PATH")
	}
	w.Expect(err).NotTo(HaveOccurred())
	w.write(".git/HEAD", "")
	w.write("tools/wakespec/action.yml", w.fromRepository("action.yml"))
	workflow := w.fromRepository("docs/examples/github.yml")
	w.start(0, exec.Command(actionlint, w.write(".github/workflows/conformance.yml", workflow)))

	// The control: it does read the action's inputs.
	mistyped := w.write(".github/workflows/conformance.yml", strings.Replace(workflow, "baseline:", "baselin:", 1))
	w.Expect(w.start(1, exec.Command(actionlint, mistyped))).To(ContainSubstring(`"baselin" is not defined`))
}
