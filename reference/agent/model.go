package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/stoppable"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

const (
	// maxLineBytes bounds one line of a model's output. A longer one is passed over.
	maxLineBytes   = 16 << 20
	maxReasonBytes = 500
)

// A transcript follows the JSON lines of one run of a model's command line.
type transcript interface {
	// read takes one JSON object, and shows the user what belongs to them.
	read(line []byte)
	// finish shows the answer, and returns nil only if the work was done. It returns errNoResult if it cannot tell.
	finish() error
}

// priced is a transcript whose program can say what a run cost.
type priced interface {
	costUSD() (usd float64, known bool)
}

var errNoResult = errors.New("it printed no result")

// model is a model's command line.
type model struct {
	program, product string
	arguments        []string
	// raw is set where the user asked for the JSON lines themselves.
	raw    bool
	follow func(out io.Writer) transcript
}

func (p Programs) model(m model) (Handler, error) {
	path, err := exec.LookPath(m.program)
	if err != nil {
		return nil, fmt.Errorf("cannot find %s: install %s, or add its folder to PATH", m.program, m.product)
	}
	return func(ctx context.Context, tasks []Task) error {
		input := func(tasks []Task) ([]byte, error) { return prompt(withHandoff(ctx, p.Instructions, "wake"), tasks) }
		output := m.newOutput(stoppable.Writer(ctx, os.Stdout))
		cmd := exec.Command(path, m.arguments...)
		cmd.Stdout = output
		exit := p.run(ctx, cmd, input, tasks)
		verdict := output.verdict(exit)
		if t, ok := output.transcript.(priced); ok {
			if usd, known := t.costUSD(); known {
				runlog.AddCost(ctx, usd)
			}
		}
		// A program may retry through an outage by itself until the time limit.
		if ctx.Err() != nil && !errors.Is(verdict, ErrUnavailable) {
			return context.Cause(ctx)
		}
		if verdict != nil {
			return fmt.Errorf("%s: %w", m.program, verdict)
		}
		return nil
	}, nil
}

// modelOutput is the standard output of a model's command line, which it cuts into lines.
type modelOutput struct {
	transcript transcript
	// rawTo gets every byte, and textTo the lines that are no JSON. One of the two discards.
	rawTo, textTo io.Writer
	line          []byte
	tooLong       bool
	lastText      string
}

func (m model) newOutput(out io.Writer) *modelOutput {
	o := &modelOutput{rawTo: io.Discard, textTo: out}
	if m.raw {
		o.rawTo, o.textTo = out, io.Discard
	}
	o.transcript = m.follow(o.textTo)
	return o
}

// Write never fails, because work that was paid for is done whether or not anybody reads about it.
func (o *modelOutput) Write(data []byte) (int, error) {
	_, _ = o.rawTo.Write(data)
	for piece := range bytes.Lines(data) {
		o.tooLong = o.tooLong || len(o.line)+len(piece) > maxLineBytes
		if !o.tooLong {
			o.line = append(o.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			o.endLine()
		}
	}
	return len(data), nil
}

func (o *modelOutput) endLine() {
	line := bytes.TrimSpace(o.line)
	switch {
	case o.tooLong || len(line) == 0:
	case line[0] == '{':
		o.transcript.read(line)
	default:
		o.lastText = string(line)
		_, _ = o.textTo.Write(o.line)
	}
	o.line, o.tooLong = o.line[:0], false
}

// verdict is nil only if both the result and the exit status say that the work was done.
func (o *modelOutput) verdict(exit error) error {
	o.endLine()
	err := o.transcript.finish()
	switch {
	case err == nil:
		return exit
	case !errors.Is(err, errNoResult):
		return err
	case exit == nil:
		return err
	case soundsUnavailable(o.lastText):
		return failure(o.lastText, true)
	}
	return exit
}

// failure is an error that a model's command line reported.
func failure(reason string, unavailable bool) error {
	reason = textsafe.Line(textsafe.Cut(reason, maxReasonBytes))
	if unavailable {
		return fmt.Errorf("%w: %s", ErrUnavailable, reason)
	}
	return errors.New(reason)
}

// showAnswer prints a model's answer as its command line does when it is not asked for JSON.
func showAnswer(out io.Writer, answer string) {
	if answer != "" {
		fmt.Fprintln(out, strings.TrimSuffix(answer, "\n"))
	}
}

// option is a default argument of a model's command line, and the user's flags that take its place.
type option struct{ words, replacedBy []string }

// withDefaults puts each default before the arguments unless they replace it: a flag given twice is an error to
// one command line and adds up in another.
func withDefaults(arguments []string, defaults ...option) []string {
	var all []string
	for _, d := range defaults {
		if !hasFlag(arguments, d.replacedBy...) {
			all = append(all, d.words...)
		}
	}
	return append(all, arguments...)
}

// hasFlag finds one of the flags, also with its value attached: --flag=value, or -fvalue.
func hasFlag(arguments []string, flags ...string) bool {
	return slices.ContainsFunc(arguments, func(argument string) bool {
		long, _, _ := strings.Cut(argument, "=")
		short := argument[:min(len(argument), 2)]
		return slices.Contains(flags, long) || slices.Contains(flags, short)
	})
}
