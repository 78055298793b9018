package wake

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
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
		c, _, err := flags.connect()
		if err != nil {
			return err
		}
		return action(session{c, cmd, args, *asJSON})
	}
	return cmd
}

// plainCommand calls a hub, and has no flags of its own.
func plainCommand(use, short string, action func(s session) error) *cobra.Command {
	return callsHub(&cobra.Command{Use: use, Short: short}, action)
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
