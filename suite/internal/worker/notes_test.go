package worker

import (
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// An exchange that got lost here would never be validated.
func TestEachOutcomeArrivesWithAllItsExchangesInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var output bytes.Buffer
		writer := newNoteWriter(&output)
		var sent []check.Outcome
		for range 3 {
			outcome := check.Outcome{Ending: check.Held}
			for i, size := range rapid.SliceOf(rapid.IntRange(1, 5000)).Draw(t, "sizes") {
				body := bytes.Repeat([]byte(marker), size)
				outcome.Exchanges = append(outcome.Exchanges, &check.Exchange{Status: i, ResponseBody: body})
			}
			output.WriteString("a line of Ginkgo's, with no end")
			writer.sendResult(outcome)
			sent = append(sent, outcome)
		}
		notes := make(chan note, 1000)
		if err := readNotes(&output, notes); err != nil || len(notes) != len(sent) {
			t.Fatalf("%d notes, and the error %v", len(notes), err)
		}
		for i, want := range sent {
			result := (<-notes).Result
			got := result.Outcome
			if got.Exchanges = result.Transcript.Unpack(); !reflect.DeepEqual(got, want) {
				t.Fatalf("outcome %d has %d exchanges of %d, or others", i, len(got.Exchanges), len(want.Exchanges))
			}
		}
	})
}
