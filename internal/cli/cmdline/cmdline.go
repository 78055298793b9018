// Package cmdline has what the two command lines share.
package cmdline

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/tools/txtar"

	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
)

// Execute runs the command that os.Args names, until it ends or one of the signals asks it to.
// The help is a txtar archive with a section for each command.
func Execute(root *cobra.Command, help string, signals ...os.Signal) error {
	describe(root, help)
	root.Version = version.Release
	root.SilenceErrors, root.SilenceUsage = true, true
	tidyUsage(root)
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	return root.ExecuteContext(ctx)
}

// describe gives each command the summary, the description and the examples in its section of the help.
func describe(root *cobra.Command, help string) {
	for _, section := range txtar.Parse([]byte(strings.ReplaceAll(help, "\\\n", ""))).Files {
		cmd, _, _ := root.Find(strings.Fields(section.Name)[1:]) // a test holds the sections to the commands
		text, examples, _ := strings.Cut(strings.TrimSpace(string(section.Data)), "\n\nExamples:\n")
		cmd.Short, cmd.Long, _ = strings.Cut(text, "\n\n")
		cmd.Example = examples
	}
}

// RefuseEmpty keeps an unset variable in a script from turning a flag off unnoticed.
func RefuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) && strings.TrimSpace(flags.Lookup(name).Value.String()) == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// tidyUsage drops the "[=true|false]" that pflag puts after every boolean flag, and keeps the columns.
func tidyUsage(root *cobra.Command) {
	const suffix = "[=true|false]"
	cobra.AddTemplateFunc("plainBooleans", strings.NewReplacer(suffix, strings.Repeat(" ", len(suffix))).Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsages | plainBooleans"))
}

// Explain adds the remedy to the errors that a first try runs into.
func Explain(err error) string {
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return err.Error() + "\nGive a token that this hub knows with --token or WAKE_TOKEN."
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return err.Error() + "\nStart a hub with `wake hub`, or name one with --hub or HUB_URL."
	}
	return err.Error()
}
