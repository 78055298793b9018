package bridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wakespec/wakespec/reference/client"
)

const maxLineBytes = 1 << 20

// Pipe makes one event of each line of JSON, whose data is the line.
type Pipe struct {
	Sink
	Fields
	// Type is every event's type, and TypeFrom points at each line's own. Given both, they are joined with a dot.
	Type, TypeFrom string
}

// Run emits the lines in order, and returns nil only if the hub has them all. It waits out an outage of the hub,
// and stops at the first line that is malformed or refused. If ctx ends first, a read of in may be left waiting.
func (p Pipe) Run(ctx context.Context, in io.Reader) error {
	if p.Type == "" && p.TypeFrom == "" {
		return errors.New("a pipe needs a type, or a pointer to one")
	}
	if err := checkType(p.Type); p.Type != "" && err != nil {
		return err
	}
	if err := errors.Join(p.check(), checkPointers(p.TypeFrom)); err != nil {
		return err
	}
	p.warnOfSource(p.Source)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lines := readLines(ctx, in)
	emitted, repeats := 0, 0
	defer func() { p.log().Info("the pipe has ended", "emitted", emitted, "repeats", repeats) }()
	for number := 1; ; number++ {
		var l line
		select {
		case l = <-lines:
		case <-ctx.Done():
			return fmt.Errorf("stopped before line %d", number)
		}
		if errors.Is(l.err, io.EOF) {
			return nil
		}
		if l.err == nil && len(l.text) == 0 {
			continue
		}
		receipt, err := p.forward(ctx, l)
		switch {
		case err != nil:
			return fmt.Errorf("line %d: %w", number, err)
		case receipt.Repeat:
			repeats++
		default:
			emitted++
		}
	}
}

func (p Pipe) forward(ctx context.Context, l line) (client.Receipt, error) {
	if l.err != nil {
		return client.Receipt{}, l.err
	}
	event, err := p.event(l.text)
	if err != nil {
		return client.Receipt{}, err
	}
	return p.emit(ctx, event, forever)
}

func (p Pipe) event(text []byte) (client.Event, error) {
	event := client.Event{Type: p.Type, Data: text}
	d, err := parseDocument(text)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return event, fmt.Errorf("%w; each line needs a whole value, as `jq -c .` writes them, or `jq -c '.[]'` from an array", err)
	} else if err != nil {
		return event, err
	}
	if p.TypeFrom != "" {
		if event.Type, err = d.text(p.TypeFrom); err != nil {
			return event, err
		}
		if event.Type == "" {
			return event, fmt.Errorf("no type at %s", p.TypeFrom)
		}
		if p.Type != "" {
			event.Type = p.Type + "." + event.Type
		}
	}
	event.ID, event.Subject, err = p.pick(d, "")
	return event, errors.Join(err, checkType(event.Type))
}

type line struct {
	text []byte
	err  error // ends the input; io.EOF if all is well
}

// padding is what tools put around a line: white space, the separator of jq --seq, the byte order marks of
// joined files, and the end-of-file mark of DOS.
const padding = " \t\x1e\ufeff\x1a"

func readLines(ctx context.Context, in io.Reader) <-chan line {
	lines := make(chan line)
	go func() {
		scanner := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxLineBytes+len("\n\r"))
		scanner.Split(anyLineEnd())
		for {
			l := line{err: io.EOF}
			switch {
			case scanner.Scan():
				l = line{text: bytes.Clone(bytes.Trim(scanner.Bytes(), padding))}
			case errors.Is(scanner.Err(), bufio.ErrTooLong):
				l.err = fmt.Errorf("longer than the limit of %d MiB", maxLineBytes>>20)
			case scanner.Err() != nil:
				l.err = scanner.Err()
			}
			select {
			case lines <- l:
			case <-ctx.Done():
				return
			}
			if l.err != nil {
				return
			}
		}
	}()
	return lines
}

// anyLineEnd splits at LF, CRLF and CR, and never waits for a byte after a line's end.
func anyLineEnd() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && bytes.HasPrefix(data, []byte("\n")) {
			start = 1
		}
		if i := bytes.IndexAny(data[start:], "\r\n"); i >= 0 {
			afterCR = data[start+i] == '\r'
			return start + i + 1, data[start : start+i], nil
		}
		if atEOF && len(data) > start {
			return len(data), data[start:], nil
		}
		return 0, nil, nil
	}
}
