package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// commands.txt has a paragraph for each command: its name, and then a line for each flag, such as
//
//	--interval default=5m | 90s 8d
//
// After the bar come values that the flag takes. They stand for its type, which --help does not give.
func TestCommandsAndFlags(t *testing.T) {
	eachFrozenRelease(t, func(t *testing.T, release string) {
		for paragraph := range strings.SplitSeq(strings.TrimSpace(read(t, release, "commands.txt")), "\n\n") {
			lines := strings.Split(paragraph, "\n")
			t.Run(lines[0], func(t *testing.T) {
				args := append(strings.Fields(lines[0]), "--help")
				var released []string
				for _, line := range lines[1:] {
					flag, values, _ := strings.Cut(strings.TrimSpace(line), " | ")
					released = append(released, flag)
					for value := range strings.FieldsSeq(values) {
						args = append(args, strings.Fields(flag)[0]+"="+value)
					}
				}
				// With --help a command parses its flags and does nothing else.
				help := user{t: t, home: release}.run(0, args...)
				g := NewWithT(t)
				g.Expect(help).To(MatchRegexp(`Usage:\n  %s\s`, lines[0]))
				g.Expect(flagsIn(help)).To(ContainElements(released))
			})
		}
	})
}

// The statuses that depend on a hub or a report are tested with the stored samples.
func TestExitStatuses(t *testing.T) {
	t.Parallel()
	check(t, listSources())
	u := user{t: t, home: t.TempDir()}
	u.run(0, "conformance", "--version")
	u.run(0, "conformance", "explain", "ack-monotonic")
	u.run(2, "conformance")
	u.run(2, "conformance", "list", "--no-such-flag")
	u.run(2, "conformance", "report", "verify", "missing.json")
	u.run(2, "conformance", "report", "diff", "missing.json", "missing.json")
	u.run(2, "conformance", "spec", "lint", "missing")
	u.run(0, "wake", "--version")
	u.run(1, "wake", "--no-such-flag")
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S)?(.*)$`)
	defaultNote = regexp.MustCompile(`\((?:default:?|or) ([^()]*)\)$`)
	// A default that is told in prose may be reworded, but keeps its numbers and environment variables.
	numberOrVariable = regexp.MustCompile(`[\w:/.]*\d[\w:/.]*|[A-Z]+_[A-Z_]+`)
	subcommandList   = regexp.MustCompile(`Commands:\n((?:  .*\n)+)`)
)

// flagsIn gives each flag of a help text with its shorthand, whether it stands without a value, and its default.
func flagsIn(help string) (flags []string) {
	_, list, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(list, -1) {
		shorthand, flag, valueName, usage := match[1], match[2], match[3], match[4]
		if shorthand != "" {
			flag += " " + shorthand
		}
		if valueName == "" {
			flag += " switch"
		}
		if note := defaultNote.FindStringSubmatch(usage); note != nil {
			value := note[1]
			if strings.Contains(value, " ") {
				value = strings.Join(numberOrVariable.FindAllString(value, -1), ",")
			}
			if value != "" {
				flag += " default=" + value
			}
		}
		flags = append(flags, flag)
	}
	return flags
}

func recordCommands(t *testing.T) (lines []string) {
	u := user{t: t, home: t.TempDir()}
	hidden := []string{"conformance reference-target", "conformance bench-baseline"}
	for _, command := range append([]string{"conformance", "wake"}, hidden...) {
		lines = append(lines, recordCommand(u, strings.Fields(command))...)
	}
	return lines
}

func recordCommand(u user, command []string) []string {
	help := u.run(0, append(command, "--help")...)
	lines := []string{strings.Join(command, " ")}
	for _, flag := range flagsIn(help) {
		if name := strings.Fields(flag)[0]; !strings.Contains(flag, " switch") {
			flag += " | " + strings.Join(valuesTaken(u, command, name), " ")
		}
		lines = append(lines, "  "+flag)
	}
	lines = append(lines, "")
	if list := subcommandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			lines = append(lines, recordCommand(u, slices.Concat(command, strings.Fields(line)[:1]))...)
		}
	}
	return lines
}

func valuesTaken(u user, command []string, flag string) (taken []string) {
	for _, value := range []string{"text", "7", "1.5", "4294967296", "1,2", "90s", "8d", "64KiB", "120/1h", "none"} {
		if status, _ := u.try(append(command, "--help", flag+"="+value)...); status == 0 {
			taken = append(taken, value)
		}
		if slices.Contains(taken, "text") {
			break
		}
	}
	if len(taken) == 0 {
		u.t.Fatalf("%s %s takes none of the values that were tried", command, flag)
	}
	return taken
}
