package worker

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"fmt"
	"io"
	"sync"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// marker is the line that comes before each note. What lies between notes is Ginkgo's.
const marker = "\x1ewakespec\n"

// A note is a message from the worker: a call on the harness, or the result.
// Notes carry every exchange of a run, which as JSON would take a tenth of its time.
type note struct {
	Expose    string
	Restart   bool
	Validate  []*check.Exchange
	AwaitTurn bool
	Tally     check.Tally
	Leave     []string
	Result    *Result
}

// A Result is the outcome of a check, whose exchanges have been moved into the transcript.
type Result struct {
	Outcome    check.Outcome
	Transcript Transcript
}

func resultOf(outcome check.Outcome) *Result {
	transcript := pack(outcome.Exchanges)
	outcome.Exchanges = nil
	return &Result{outcome, transcript}
}

func inconclusive(message string) *Result {
	return resultOf(check.Outcome{Ending: check.Inconclusive, Message: message})
}

type noteWriter struct {
	mu      sync.Mutex
	to      io.Writer
	pending bytes.Buffer
	encoder *gob.Encoder
}

func newNoteWriter(to io.Writer) *noteWriter {
	w := &noteWriter{to: to}
	w.encoder = gob.NewEncoder(&w.pending)
	return w
}

// send makes one write, so that nothing of Ginkgo's gets into the middle. A parent that is gone needs no note.
func (w *noteWriter) send(n note) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending.Reset()
	w.pending.WriteString("\n" + marker)
	if err := w.encoder.Encode(n); err != nil {
		panic(err)
	}
	_, _ = w.pending.WriteTo(w.to)
}

// readNotes passes on the notes in a worker's output until that ends.
func readNotes(output io.Reader, notes chan<- note) error {
	lines := bufio.NewReaderSize(output, 64<<10)
	decoder := gob.NewDecoder(lines)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return nil
		}
		if line != marker {
			continue
		}
		var n note
		if err := decoder.Decode(&n); err != nil {
			return fmt.Errorf("unreadable result: %w", err)
		}
		notes <- n
	}
}
