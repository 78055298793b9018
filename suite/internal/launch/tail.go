package launch

import (
	"bytes"
	"strings"
	"sync"
)

const tailBytes = 2048

// Tail keeps the last lines that a process wrote. The zero value is ready, and safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > tailBytes {
		t.text, t.cut = bytes.Clone(t.text[len(t.text)-tailBytes:]), true
	}
	return len(p), nil
}

// String leaves out a line that was cut, since half a token would not be recognised and hidden.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	if t.cut {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.TrimSpace(text)
}
