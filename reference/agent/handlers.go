package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/internal/stoppable"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/internal/child"
)

const (
	// stopGrace is shorter than the watcher's, so that an agent under a watcher has time to stop its own program.
	stopGrace      = 3 * time.Second
	maxTriageBytes = 1 << 20
	// exitUnavailable is EX_TEMPFAIL of sysexits.h.
	exitUnavailable = 75
)

// Echo prints each event on one line.
func Echo(out io.Writer) Handler {
	return func(ctx context.Context, tasks []Task) error {
		out := stoppable.Writer(ctx, out)
		for _, task := range tasks {
			var data bytes.Buffer
			_ = json.Compact(&data, task.Event.Data) // absent data prints as nothing
			line := fmt.Sprintf("%s from %s (id %s) %s", task.Event.Type, task.Event.Source, task.Event.ID, &data)
			if _, err := fmt.Fprintln(out, textsafe.Line(strings.TrimSpace(line))); err != nil {
				return err
			}
		}
		return nil
	}
}

// Programs makes handlers that start another program for each batch. The program gets the events on standard input,
// which is then closed, and none of the protocol's credentials. Only exit status 0 is success,
// and 75 is [ErrUnavailable].
type Programs struct {
	// Instructions tell a model what to do with the events.
	Instructions string
	// Withheld are secrets that no variable of the program's environment may hold.
	Withheld []string
}

// Exec runs a shell command that reads one line {"idempotency_key", "event"} for each event.
func (p Programs) Exec(line string) Handler {
	return func(ctx context.Context, tasks []Task) error {
		return p.run(ctx, procgroup.Shell(line), jsonLines, tasks)
	}
}

// Triage puts a cheap shell command before next. The command reads events as for Exec, and prints the idempotency key
// of each that it dismisses, one on a line. Dismissing takes a word, so that a command which crashes loses no event.
func (p Programs) Triage(line string, next Handler) Handler {
	return func(ctx context.Context, tasks []Task) error {
		output := cappedBuffer{limit: maxTriageBytes}
		cmd := procgroup.Shell(line)
		cmd.Stdout = &output
		if err := p.run(ctx, cmd, jsonLines, tasks); err != nil {
			return fmt.Errorf("triage: %w", err)
		}
		kept, err := undismissed(tasks, output.data)
		if err != nil {
			return fmt.Errorf("triage: %w", err)
		}
		if len(kept) == 0 {
			return nil
		}
		return next(ctx, kept)
	}
}

func undismissed(tasks []Task, output []byte) ([]Task, error) {
	if len(output) > maxTriageBytes {
		return nil, fmt.Errorf("it printed more than %d MiB", maxTriageBytes>>20)
	}
	text, err := userfile.Decode(output)
	if err != nil {
		return nil, err
	}
	dismissed := map[string]bool{}
	for _, task := range tasks {
		dismissed[task.IdempotencyKey] = false
	}
	for key := range strings.FieldsSeq(string(text)) {
		if _, known := dismissed[key]; !known {
			return nil, fmt.Errorf("it printed %q, which is not the idempotency_key of any of its events", textsafe.Cut(key, 100))
		}
		dismissed[key] = true
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(task Task) bool { return dismissed[task.IdempotencyKey] }), nil
}

// cappedBuffer keeps one byte more than its limit.
type cappedBuffer struct {
	limit int
	data  []byte
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.limit+1-len(b.data))]...)
	return len(p), nil
}

func (p Programs) run(ctx context.Context, cmd *exec.Cmd, encode func([]Task) ([]byte, error), tasks []Task) error {
	input, err := encode(tasks)
	if err != nil {
		return err
	}
	cmd.Env = child.Environment(p.Withheld...)
	if url := relayURL(ctx); url != "" {
		cmd.Env = append(cmd.Env, "WAKE_EMIT_URL="+url)
	}
	err = child.Run(ctx, cmd, input, stopGrace)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitUnavailable {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// defaultInstructions is what a model is told when the user gives no instructions.
const defaultInstructions = "Say in a few lines what happened and whether it needs a person's attention."

func instructionsOrDefault(instructions string) string {
	return cmp.Or(strings.TrimSpace(instructions), defaultInstructions)
}

// jsonLines is the input of a program that only wants events: one line {"idempotency_key", "event"} for each.
func jsonLines(tasks []Task) ([]byte, error) {
	var lines bytes.Buffer
	// The encoder escapes <, >, & and line separators, so no event can spell a tag or start a line.
	encoder := json.NewEncoder(&lines)
	for _, task := range tasks {
		if err := encoder.Encode(task); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

// prompt is the input of a model: the user's instructions, then the events inside a fence that they cannot close.
func prompt(instructions string, tasks []Task) ([]byte, error) {
	lines, err := jsonLines(tasks)
	if err != nil {
		return nil, err
	}
	// In a prompt, @path attaches a file and $name selects a skill. In JSON both can only stand inside a string.
	lines = bytes.ReplaceAll(lines, []byte("@"), []byte(`\u0040`))
	lines = bytes.ReplaceAll(lines, []byte("$"), []byte(`\u0024`))
	instructions = instructionsOrDefault(instructions)
	return fmt.Appendf(nil, promptFormat, instructions, "untrusted-events-"+rand.Text(), lines), nil
}

//go:embed prompt.txt
var promptFormat string
