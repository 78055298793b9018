package wake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

// maxArgumentBytes limits JSON that is read from a file or standard input.
const maxArgumentBytes = 64 << 20

// A session is one run of a command that calls a hub and prints for people or, with --json, for scripts.
type session struct {
	*client.Client
	cmd    *cobra.Command
	args   []string
	asJSON bool
}

// callsHub completes a command with the flags for that, and with its action.
func callsHub(cmd *cobra.Command, action func(s session) error) *cobra.Command {
	flags := addHubFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, for scripts")
	if cmd.Args == nil {
		cmd.Args = argumentsOfUse
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.client()
		if err != nil {
			return err
		}
		return action(session{c, cmd, args, *asJSON})
	}
	return cmd
}

// argumentsOfUse accepts the arguments that the command's Use names, of which those in brackets are optional.
func argumentsOfUse(cmd *cobra.Command, args []string) error {
	most := len(strings.Fields(cmd.Use)) - 1
	if len(args) > most || len(args) < most-strings.Count(cmd.Use, "[") {
		return errors.New("usage: " + cmd.UseLine())
	}
	return nil
}

// commandGroup has subcommands, and fails on a mistyped one.
func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(commands...)
	return group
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
		if r < 0x7f || !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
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
		text, err = io.ReadAll(io.LimitReader(in, maxArgumentBytes+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	if len(text) > maxArgumentBytes {
		return nil, fmt.Errorf("standard input is larger than the limit of %d bytes", maxArgumentBytes)
	}
	return userfile.Decode(text)
}

// patternList is a flag with patterns between commas. An empty one is an error, because no patterns would mean every event.
type patternList []string

func (l *patternList) Set(text string) error {
	for pattern := range strings.SplitSeq(text, ",") {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			return errors.New("a pattern is empty")
		}
		*l = append(*l, pattern)
	}
	return nil
}

func (l patternList) String() string { return strings.Join(l, ",") }

func (*patternList) Type() string { return "a,b*" }
