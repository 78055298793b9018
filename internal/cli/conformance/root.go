// Package conformance is the command line of that name: it parses, calls and prints.
package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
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

// Main runs the command that os.Args names, and returns the exit status.
func Main() int {
	err := cmdline.Execute(rootCommand(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var status exitStatus
	if err != nil && !errors.As(err, &status) {
		fmt.Fprintln(os.Stderr, "conformance:", textsafe.Lines(err.Error()))
		status = couldNotTest
	}
	return int(status)
}

func rootCommand() *cobra.Command {
	root := group("conformance", "Test hubs and wake targets against the wake standard")
	root.Long = root.Short + `.

Exit status:
  0  every selected check passed or warned, or failed as its baseline expects
  1  a MUST failed, or the baseline is stale
  2  could not test: bad flags, nothing selected, a hub out of reach, or a profile left incomplete`
	root.AddCommand(runCommand(), targetCommand(), listCommand(), explainCommand(), soakCommand(), reportCommand(),
		benchCommand(), faultsCommand(), exploreCommand(), specCommand(), referenceTargetCommand(), baselineCommand())
	return root
}

// group is a command that only holds others. It never succeeds by itself, so a mistyped line cannot pass a gate.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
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
