package transport

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// The errors of an answer that is not read to its end.
var (
	ErrTooLarge   = fmt.Errorf("the answer is larger than the suite's limit of %d MiB", MaxAnswerBytes>>20)
	ErrOverBudget = errors.New("the hub's answers add up to more than the suite keeps for one check")
)

// exchangeOverhead is about what an exchange takes beside its headers and its body.
const exchangeOverhead = 1 << 10

// A Budget bounds the sum of the answers that a client reads, since a check keeps them all.
type Budget struct{ left atomic.Int64 }

func NewBudget(bytes int64) *Budget {
	b := &Budget{}
	b.left.Store(bytes)
	return b
}

// spend reports whether there was so much left. A nil Budget has no end.
func (b *Budget) spend(bytes int) bool { return b == nil || b.left.Add(-int64(bytes)) >= 0 }

// Refund is for an answer that is not kept.
func (b *Budget) Refund(header http.Header, body []byte) { b.spend(-overhead(header) - len(body)) }

func overhead(header http.Header) int {
	bytes := exchangeOverhead
	for name, values := range header {
		for _, value := range values {
			bytes += len(name) + len(value)
		}
	}
	return bytes
}

// read returns the body, or nothing if that is too large.
func (b *Budget) read(response *http.Response) ([]byte, error) {
	if !b.spend(overhead(response.Header)) {
		return nil, ErrOverBudget
	}
	body, err := io.ReadAll(&meter{body: response.Body, budget: b})
	if errors.Is(err, ErrTooLarge) || errors.Is(err, ErrOverBudget) {
		return nil, err
	}
	return body, err
}

type meter struct {
	body   io.Reader
	budget *Budget
	total  int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	m.total += n
	switch {
	case m.total > MaxAnswerBytes:
		return n, ErrTooLarge
	case !m.budget.spend(n):
		return n, ErrOverBudget
	}
	return n, err
}
