// Package wake is the command line of that name: it parses, calls and prints.
package wake

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/internal/cli/operator"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

// Main runs the command that os.Args names, and returns the exit status.
func Main() int {
	if err := cmdline.Execute(rootCommand(), os.Interrupt, syscall.SIGTERM); err != nil {
		fmt.Fprintln(os.Stderr, "wake:", textsafe.Lines(cmdline.Explain(err)))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "wake", Short: "Wake agents from events"}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Their defaults would do harm: an event that repeats, a subscription to everything, or the wrong database.
		return cmdline.RefuseEmpty(cmd.Flags(), "id", "sub", "db")
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})
	root.AddCommand(hubCommand(), emitCommand(), eventsCommand(), subCommand(), keyCommand(),
		watchCommand(), agentCommand(), bridgeCommand())
	return root
}

// commandGroup has subcommands, and fails on a mistyped one.
func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	group.AddCommand(commands...)
	return group
}

// argumentsOfUse accepts the arguments that the command's Use names, of which those in brackets are optional.
func argumentsOfUse(cmd *cobra.Command, args []string) error {
	most := len(strings.Fields(cmd.Use)) - 1
	if len(args) > most || len(args) < most-strings.Count(cmd.Use, "[") {
		return errors.New("usage: " + cmd.UseLine())
	}
	return nil
}

const defaultURL = "http://" + hubserver.DefaultListen

// hubFlags are the --hub and --token flags of every command that calls a hub.
type hubFlags struct{ url, token string }

// addHubFlags adds the flags to cmd and its subcommands.
func addHubFlags(cmd *cobra.Command) *hubFlags {
	f, flags := &hubFlags{}, cmd.PersistentFlags()
	flags.StringVar(&f.url, "hub", "", "the hub's base `URL` (default $HUB_URL, or "+defaultURL+")")
	flags.StringVar(&f.token, "token", "",
		"bearer `token` (default $WAKE_TOKEN, or the one that a hub on this machine saved)")
	return f
}

// flagOrEnv returns the flag's value, or else the variable's. Reading it this late keeps secrets out of --help.
func flagOrEnv(flag, variable string) string {
	return strings.TrimSpace(cmp.Or(flag, os.Getenv(variable)))
}

func (f *hubFlags) hubURL() string {
	return strings.TrimRight(cmp.Or(flagOrEnv(f.url, "HUB_URL"), defaultURL), "/")
}

func (f *hubFlags) givenToken() string { return flagOrEnv(f.token, "WAKE_TOKEN") }

// resolve returns the hub's URL and the token for it, which is empty if none was given or saved.
func (f *hubFlags) resolve() (hubURL, token string, err error) {
	if token := f.givenToken(); token != "" {
		return f.hubURL(), token, nil
	}
	return operator.Load(f.hubURL())
}

// connect returns a client for the chosen hub, and its token.
func (f *hubFlags) connect() (*client.Client, string, error) {
	hubURL, token, err := f.resolve()
	if err != nil {
		return nil, "", err
	}
	c, err := client.New(hubURL, token)
	return c, token, err
}

func (f *hubFlags) hasToken() bool {
	_, token, _ := f.resolve()
	return token != ""
}
