// Command wake runs the reference hub, watcher and bridges, and talks to any hub.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
)

func main() { os.Exit(run()) }

func run() int {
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
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})

	// The hub and its clients.
	root.AddCommand(hubCommand(), emitCommand(), eventsCommand(), subCommand(), keyCommand())

	// Wake targets.
	root.AddCommand(watchCommand(), agentCommand())

	// Event sources.
	root.AddCommand(bridgeCommand())

	// Broken references, for testing the suite.

	return root
}
