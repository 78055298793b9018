// Package launch starts, watches and stops the process of a hub under test.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// Process is a shell command that is running, or ran, in a process group of its own.
type Process struct {
	*procgroup.Group
	output    Tail
	announced announcement
}

// Start runs a shell command, which does not outlive this process.
func Start(command string) (*Process, error) {
	p := &Process{}
	var err error
	p.Group, err = procgroup.StartTied(command, io.MultiWriter(&p.output, &p.announced))
	return p, err
}

// URL is the one that the process gave in a line with "listening on <URL>", if it has.
func (p *Process) URL() string {
	p.announced.mu.Lock()
	defer p.announced.mu.Unlock()
	return p.announced.url
}

// Ended reports whether the command has failed or, with evenWell, has exited at all.
// One that exits well may have left the hub running in the background.
func (p *Process) Ended(evenWell bool) bool {
	select {
	case <-p.Done():
		return evenWell || p.Wait() != nil
	default:
		return false
	}
}

// State says how the process ended, if it has, and what it last wrote.
func (p *Process) State() string {
	text := "it is still running"
	select {
	case <-p.Done():
		text = "it exited with status 0"
		if err := p.Wait(); err != nil {
			text = fmt.Sprintf("it ended with %v", err)
		}
	case <-time.After(300 * time.Millisecond): // its sockets close before it is reaped
	}
	if output := p.output.String(); output != "" {
		text += "; its last output:\n" + output
	}
	return text
}

// Run runs a shell command to its end, and leaves running whatever it started in the background.
func Run(ctx context.Context, command string) error {
	// No pipe for its output: a hub that it leaves behind would die on writing to one that we have closed.
	group, err := procgroup.Start(procgroup.Shell(command))
	if err != nil {
		return err
	}
	select {
	case <-group.Done():
		return group.Wait()
	case <-ctx.Done():
		group.Kill()
		return errors.Join(errors.New("it did not end"), context.Cause(ctx))
	}
}

var listening = regexp.MustCompile(`(?i)listening on (https?://[^\s"'\x1b]+)[\s"'\x1b]`)

// announcement finds the first URL that a process says it listens on.
type announcement struct {
	mu     sync.Mutex
	recent []byte
	url    string
}

func (a *announcement) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.url == "" {
		a.recent = append(a.recent[max(0, len(a.recent)-tailBytes):], p...)
		if match := listening.FindSubmatch(a.recent); match != nil {
			a.url = strings.TrimRight(string(match[1]), ".,;!)") // the line may be a sentence
		}
	}
	return len(p), nil
}

const tailBytes = 2048

// Tail keeps the last lines that a process wrote. The zero value is ready, and safe for concurrent use.
type Tail struct {
	mu      sync.Mutex
	text    []byte
	written int
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written += len(p)
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-tailBytes, 0):]
	return len(p), nil
}

// String leaves out a line that was cut, since half a token would not be recognised and hidden.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	if t.written > len(text) {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.TrimSpace(text)
}

// LastWords returns at most the last limit bytes. It leaves out only a word that was cut, and so shows a long line.
func (t *Tail) LastWords(limit int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text[max(len(t.text)-limit, 0):])
	if t.written > len(text) {
		text = text[strings.IndexAny(text, " \n")+1:]
	}
	return strings.TrimSpace(text)
}

// Written counts all the bytes that the process wrote.
func (t *Tail) Written() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.written
}
