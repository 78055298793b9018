package launch

import (
	"bytes"
	"strings"
	"sync"
)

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
	if len(t.text) > tailBytes {
		t.text = bytes.Clone(t.text[len(t.text)-tailBytes:])
	}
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
