// Package wake is the command line of that name: it parses, calls and prints.
package wake

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/internal/cli/operator"
	"github.com/wakespec/wakespec/internal/keeper"
	"github.com/wakespec/wakespec/internal/stoppable"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

//go:embed help.txt
var help string

// Main runs the command that os.Args names, and returns the exit status.
func Main() int {
	root := rootCommand()
	if err := cmdline.Execute(root, help, os.Interrupt, syscall.SIGTERM); err != nil {
		fmt.Fprintln(root.ErrOrStderr(), "wake:", textsafe.Lines(cmdline.Explain(err)))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "wake"}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		stopWritingWith(cmd.Context(), root)
		// Their defaults would do harm: an event that repeats, a subscription to everything, or the wrong database.
		return cmdline.RefuseEmpty(cmd.Flags(), "id", "sub", "db", "ca-cert")
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})
	root.AddCommand(hubCommand(), emitCommand(), eventsCommand(), subCommand(), keyCommand(),
		watchCommand(), agentCommand(), bridgeCommand())
	root.AddCommand(mcpCommand())
	return root
}

// stopWritingWith keeps a full pipe from making cmd and its subcommands ignore the signal that ends ctx.
func stopWritingWith(ctx context.Context, cmd *cobra.Command) {
	cmd.SetOut(stoppable.Writer(ctx, cmd.OutOrStdout()))
	cmd.SetErr(stoppable.Writer(ctx, cmd.ErrOrStderr()))
}

// commandGroup has subcommands, and fails on a mistyped one.
func commandGroup(use string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Args: cobra.NoArgs}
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

// hubFlags are the --hub, --token and --ca-cert flags of every command that calls a hub.
type hubFlags struct{ url, token, caCert string }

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
	if keeper.InsideRun() {
		// An agent can be talked into things, and must not act as the operator just because it runs on their machine.
		return f.hubURL(), "", nil
	}
	return operator.Load(f.hubURL())
}

// connect returns a client for the chosen hub, and its token.
func (f *hubFlags) connect() (*client.Client, string, error) {
	hubURL, token, err := f.resolve()
	if err != nil {
		return nil, "", err
	}
	c, err := f.newClient(hubURL, token)
	return c, token, err
}

func (f *hubFlags) hasToken() bool {
	_, token, _ := f.resolve()
	return token != ""
}

// maxArgumentBytes limits JSON that is read from a file or standard input.
const maxArgumentBytes = 64 << 20

// A session is one run of a command that calls a hub and prints for people or, with --json, for scripts.
type session struct {
	*client.Client
	cmd    *cobra.Command
	args   []string
	asJSON bool
	hub    *hubFlags
}

// callsHub completes a command with the flags for that, and with its action.
func callsHub(cmd *cobra.Command, action func(s session) error) *cobra.Command {
	flags := addHubFlags(cmd).withCACert(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, for scripts")
	if cmd.Args == nil {
		cmd.Args = argumentsOfUse
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, _, err := flags.connect()
		if err != nil {
			return err
		}
		return adviseCACert(action(session{c, cmd, args, *asJSON, flags}))
	}
	return cmd
}

// plainCommand calls a hub, and has no flags of its own.
func plainCommand(use string, action func(s session) error) *cobra.Command {
	return callsHub(&cobra.Command{Use: use}, action)
}

// print writes value as one line of JSON, or the rows as a table.
func (s session) print(value any, rows ...[]string) error {
	if s.asJSON {
		line, err := jsonLine(value)
		if err == nil {
			_, err = fmt.Fprintln(s.cmd.OutOrStdout(), line)
		}
		return err
	}
	table := tabwriter.NewWriter(s.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = textsafe.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// note tells the person something beside the result.
func (s session) note(format string, args ...any) {
	fmt.Fprintln(s.cmd.ErrOrStderr(), textsafe.Line(fmt.Sprintf(format, args...)))
}

// jsonLine is compact JSON in which nothing can act on a terminal.
func jsonLine(value any) (string, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	var line strings.Builder
	for _, r := range strings.TrimSuffix(encoded.String(), "\n") {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	return line.String(), nil
}

// jsonArgument reads the value of a flag that takes JSON, @FILE, or - for standard input.
func jsonArgument(cmd *cobra.Command, flag, value string) (json.RawMessage, error) {
	text, err := []byte(value), error(nil)
	if value == "-" || value == "@-" {
		text, err = readInput(cmd.Context(), cmd.InOrStdin())
	} else if path, isFile := strings.CutPrefix(value, "@"); isFile {
		text, err = userfile.Read(path, maxArgumentBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("--%s is not UTF-8", flag)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, fmt.Errorf("--%s is not JSON: %w", flag, err)
	}
	return compact.Bytes(), nil
}

// readInput gives up when ctx ends, since a read of a terminal would outlast Ctrl-C.
func readInput(ctx context.Context, in io.Reader) ([]byte, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = userfile.ReadFrom(in, "standard input", maxArgumentBytes)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		return text, err
	}
}
