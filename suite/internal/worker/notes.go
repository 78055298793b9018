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

// A note is a message from the worker: a call on the harness, or the outcome.
// Notes carry every exchange of a run, which as JSON would take a tenth of its time.
type note struct {
	Expose    string
	Restart   bool
	Validate  []*check.Exchange
	AwaitTurn bool
	Tally     check.Tally
	Leave     []string
	// Exchanges belong to the next Outcome. See sendOutcome.
	Exchanges []*check.Exchange
	Outcome   *check.Outcome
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

// sendOutcome sends the exchanges a few at a time, since each note is copied several times on its way.
func (w *noteWriter) sendOutcome(outcome check.Outcome) {
	const bytesPerNote, bytesOfHeaders = 32 << 10, 400
	first, size := 0, 0
	for i, e := range outcome.Exchanges {
		size += bytesOfHeaders + len(e.RequestBody) + len(e.ResponseBody)
		if size > bytesPerNote {
			w.send(note{Exchanges: outcome.Exchanges[first : i+1]})
			first, size = i+1, 0
		}
	}
	rest := outcome.Exchanges[first:]
	outcome.Exchanges = nil
	w.send(note{Exchanges: rest, Outcome: &outcome})
}

// readNotes passes on the notes in a worker's output until that ends.
func readNotes(output io.Reader, notes chan<- note) error {
	lines := bufio.NewReaderSize(output, 64<<10)
	decoder := gob.NewDecoder(lines)
	var exchanges []*check.Exchange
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
		exchanges = append(exchanges, n.Exchanges...)
		if n.Outcome != nil {
			n.Outcome.Exchanges, exchanges = exchanges, nil
		} else if n.Exchanges != nil {
			continue
		}
		notes <- n
	}
}
