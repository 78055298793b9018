package runlog

import (
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/reference/client"
)

func TestCostsAddUpAndNonsenseIsLeftOut(t *testing.T) {
	g := NewWithT(t)
	ctx, run := Begin(t.Context())
	for _, usd := range []float64{-1, math.NaN(), math.Inf(1)} {
		AddCost(ctx, usd)
	}
	g.Expect(run.End("wk", nil)).To(Equal(client.Outcome{Wake: "wk", Status: "done"}))
	AddCost(ctx, 0.25)
	AddCost(ctx, 0.5)
	g.Expect(run.End("wk", nil).CostUSD).To(HaveValue(Equal(0.75)))
}

func TestEveryNoteIsOneThatAHubHasToTake(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func() string {
			piece := rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "piece")
			return strings.Repeat(string(piece), rapid.IntRange(0, 2000).Draw(t, "times"))
		}
		ctx, run := Begin(t.Context())
		for range rapid.IntRange(0, 8).Draw(t, "events") {
			AddEvent(ctx, client.Event{Type: text(), ID: text()})
		}
		note := run.End("wk", errors.New(text())).Note
		if !utf8.ValidString(note) || utf8.RuneCountInString(note) > 1000 {
			t.Fatalf("the note is %q", note)
		}
	})
}
