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
	// Part belongs to the transcript of the next Result.
	Part   []byte
	Result *Result
}

// A Result is the outcome of a check, whose exchanges have been moved into the transcript.
type Result struct {
	Outcome    check.Outcome
	Transcript Transcript
}

func inconclusive(message string) *Result {
	return &Result{Outcome: check.Outcome{Ending: check.Inconclusive, Message: message}}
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

func (w *noteWriter) sendResult(outcome check.Outcome) {
	pack(outcome.Exchanges, partWriter{w})
	outcome.Exchanges = nil
	w.send(note{Result: &Result{Outcome: outcome}})
}

type partWriter struct{ notes *noteWriter }

func (w partWriter) Write(part []byte) (int, error) {
	if len(part) > 0 { // gob would make it a note with nothing in it
		w.notes.send(note{Part: part})
	}
	return len(part), nil
}

// readNotes passes on the notes in a worker's output until that ends.
func readNotes(output io.Reader, notes chan<- note) error {
	lines := bufio.NewReaderSize(output, 64<<10)
	decoder := gob.NewDecoder(lines)
	var transcript Transcript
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
		if n.Part != nil {
			transcript = append(transcript, n.Part)
			continue
		}
		if n.Result != nil {
			n.Result.Transcript, transcript = transcript, nil
		}
		notes <- n
	}
}
