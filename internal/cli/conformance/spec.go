package conformance

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/authoring"
)

func specLintCommand() *cobra.Command {
	return &cobra.Command{
		Use:  "lint [DIR]",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, dir := copyToLint(args)
			problems, err := authoring.Lint(dir, trials.BrokenLinks)
			if err != nil {
				return fmt.Errorf("%q is no copy of the standard: %w", name, err)
			}
			out := cmd.OutOrStdout()
			for _, p := range problems {
				printAt(out, filepath.Join(name, p.File), p.Line, p.Message)
			}
			fmt.Fprintf(out, "%s in %s.\n",
				counted(len(problems), "problem"), textsafe.Line(cmp.Or(name, "the built-in standard")))
			if len(problems) > 0 {
				return failed
			}
			return nil
		},
	}
}

// copyToLint gives the built-in copy no name.
func copyToLint(args []string) (name string, dir fs.FS) {
	if len(args) > 0 {
		return args[0], os.DirFS(args[0])
	}
	// Many projects have a spec folder of another kind.
	if _, err := os.Stat(filepath.Join("spec", spec.ProseFile)); err == nil {
		return "spec", os.DirFS("spec")
	}
	builtIn := fstest.MapFS{}
	for file, data := range spec.Embedded().Files {
		builtIn[file] = &fstest.MapFile{Data: data}
	}
	return "", builtIn
}

func printAt(out io.Writer, file string, line int, text string) {
	fmt.Fprintln(out, textsafe.Line(fmt.Sprintf("%s:%d: %s", file, line, text)))
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func specDiffCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "diff OLD NEW", Args: cobra.ExactArgs(2)}
	accepted := cmd.Flags().StringSlice("accept", nil,
		"these reworded MUSTs (by id) or schemas (by path) break nothing: `NAMES`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var copies [2]*spec.Spec
		for i, dir := range args {
			var err error
			if copies[i], err = spec.Load(os.DirFS(dir)); err != nil {
				return fmt.Errorf("%q: %w", dir, err)
			}
		}
		changes, err := authoring.Diff(copies[0], copies[1], *accepted...)
		if err != nil {
			return err
		}
		if printSpecChanges(cmd.OutOrStdout(), changes, args[0], args[1]) > 0 {
			return failed
		}
		return nil
	}
	return cmd
}

func printSpecChanges(out io.Writer, changes []authoring.Change, oldDir, newDir string) (breaks int) {
	for _, c := range changes {
		dir, mark, advice := newDir, "", ""
		if c.InOld {
			dir = oldDir
		}
		if c.Breaking {
			breaks, mark = breaks+1, "BREAK: "
		}
		if c.AcceptAs != "" && c.Breaking {
			advice = " (if that breaks nothing: --accept " + textsafe.ShellWord(c.AcceptAs) + ")"
		} else if c.AcceptAs != "" {
			advice = " (accepted)"
		}
		printAt(out, filepath.Join(dir, c.File), c.Line, mark+c.Summary+advice)
		for _, detail := range c.Details {
			fmt.Fprintln(out, "   ", textsafe.Line(detail))
		}
	}
	fmt.Fprintf(out, "%s, %s.\n", counted(len(changes), "change"), counted(breaks, "break"))
	return breaks
}
