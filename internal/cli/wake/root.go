// Package wake is the command line of that name: it parses, calls and prints.
package wake

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
)

// Main runs the command that os.Args names, and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "wake:", textsafe.Lines(explain(err)))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "wake",
		Short:         "Wake agents from events",
		Version:       version.Release,
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: refuseEmptyFlags,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})
	cmdline.TidyUsage(root)
	root.AddCommand(hubCommand(), emitCommand(), eventsCommand(), subCommand(), keyCommand(), watchCommand(), agentCommand(), bridgeCommand())
	return root
}

// refuseEmptyFlags catches an unset shell variable where the flag's default would do harm:
// an event that repeats, a subscription to everything, or events in the wrong database.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"id", "sub", "db"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}
