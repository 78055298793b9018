package explore

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// during makes a call that ran from one moment to another. Events are named a, b and c, in the log's order.
func during(from, to int64, action action, seq string, result outcome, body string) concurrentCall {
	return concurrentCall{action: action, name: fmt.Sprint(seq, from), seq: seq, outcome: result, began: time.Unix(from, 0),
		answer: &record{Exchange: &check.Exchange{Answered: time.Unix(to, 0), ResponseBody: []byte(body)}}}
}

func TestJudgingAHistory(t *testing.T) {
	emitted := func(from, to int64, seq string) concurrentCall { return during(from, to, emit, seq, created, "") }
	moved := func(from, to int64, by action, seq, shown string) concurrentCall {
		return during(from, to, by, seq, ok, `{"cursor":"`+shown+`"}`)
	}
	page := func(from, to int64, seqs ...string) concurrentCall {
		for i, seq := range seqs {
			seqs[i] = `{"seq":"` + seq + `"}`
		}
		return during(from, to, read, "", "", `{"events":[`+strings.Join(seqs, ",")+`]}`)
	}
	two := func(calls ...concurrentCall) []concurrentCall {
		return append([]concurrentCall{emitted(1, 2, "a"), emitted(3, 4, "b")}, calls...)
	}
	for name, c := range map[string]struct {
		calls   []concurrentCall
		letters []string
		legal   bool
	}{
		"emits that overlap, in either order": {[]concurrentCall{emitted(1, 4, "b"), emitted(2, 3, "a")}, nil, true},
		"a later emit that comes first":       {[]concurrentCall{emitted(1, 2, "b"), emitted(3, 4, "a")}, nil, false},
		"a read that misses an event":         {two(page(5, 6, "a")), nil, false},
		"a read that misses all":              {two(page(5, 6)), nil, false},
		"a read with a gap":                   {two(emitted(5, 6, "c"), page(7, 8, "a", "c")), nil, false},
		"a read of an old cursor and a new log": {two(page(5, 6, "a", "b"), page(7, 12, "a", "b", "c"), moved(8, 9, ack, "a", "a"), emitted(10, 11, "c")),
			nil, true},
		"acks that end at the furthest":   {two(page(5, 6, "a", "b"), moved(7, 9, ack, "b", "b"), moved(7, 10, ack, "a", "a"), page(11, 12)), nil, true},
		"an ack that is lost":             {two(page(5, 6, "a", "b"), moved(7, 9, ack, "b", "b"), moved(7, 10, ack, "a", "a"), page(11, 12, "b")), nil, false},
		"an ack of what nobody read":      {two(moved(5, 6, ack, "a", "a")), nil, false},
		"an ack refused after the read":   {two(page(5, 6, "a", "b"), during(7, 8, ack, "a", notDelivered, "")), nil, false},
		"an ack refused during the read":  {two(page(5, 9, "a", "b"), during(7, 8, ack, "a", notDelivered, "")), nil, true},
		"two skips, one dead letter":      {two(moved(5, 8, skip, "a", "a"), moved(6, 7, skip, "a", "a")), []string{"a6"}, true},
		"two skips, two dead letters":     {two(moved(5, 8, skip, "a", "a"), moved(6, 7, skip, "a", "a")), []string{"a5", "a6"}, false},
		"a skip that left no dead letter": {two(moved(5, 6, skip, "a", "a")), nil, false},
		"a skip of two events":            {two(moved(5, 6, skip, "b", "b")), []string{"b5"}, false},
	} {
		j := finishedHistory{calls: c.calls, order: map[string]int{"a": 1, "b": 2, "c": 3}, deliveredOnly: true, skipped: map[string]string{}}
		for _, reason := range c.letters {
			j.skipped[reason] = reason[:1]
		}
		if err := attempt(j.check); (err == nil) != c.legal {
			t.Errorf("%s: %v", name, err)
		}
	}
}
