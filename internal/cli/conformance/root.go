// Package conformance is the command line of that name: it parses, calls and prints.
package conformance

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/textsafe"
)

// exitStatus ends the program without a further message. Any other error is printed, and means couldNotTest.
type exitStatus int

const (
	failed       exitStatus = 1
	couldNotTest exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

//go:embed help.txt
var help string

// Main runs the command that os.Args names, and returns the exit status.
func Main() int {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200) // validating answers makes much garbage, and keeps little
	}
	err := cmdline.Execute(rootCommand(), help, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var status exitStatus
	if err != nil && !errors.As(err, &status) {
		fmt.Fprintln(os.Stderr, "conformance:", textsafe.Lines(err.Error()))
		status = couldNotTest
	}
	return int(status)
}

func rootCommand() *cobra.Command {
	return group("conformance",
		runCommand(), targetCommand(), cleanCommand(),
		listCommand(), explainCommand(), exploreCommand(), benchCommand(),
		faultsCommand(), referenceTargetCommand(), baselineCommand(), siteCommand(),
		group("soak", soakStartCommand(), soakVerifyCommand(), soakEndCommand()),
		group("spec", specLintCommand(), specDiffCommand()),
		group("report",
			reportRenderCommand(), reportDiffCommand(), reportVerifyCommand(), reportSignCommand(),
			reportIndexCommand()),
	)
}

// group is a command that only holds others. It never succeeds by itself, so a mistyped line cannot pass a gate.
func group(use string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
		return couldNotTest
	}}
	cmd.AddCommand(commands...)
	return cmd
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
