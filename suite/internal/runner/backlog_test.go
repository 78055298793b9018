package runner

import (
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

// A job that got lost would leave a check's exchanges unvalidated.
func TestEachJobOfABacklogIsDoneOnceByTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBacklog()
		b.give(rapid.IntRange(0, 3).Draw(t, "processors"))
		sizes := rapid.SliceOf(rapid.IntRange(0, 2*maxBacklogBytes)).Draw(t, "sizes")
		done := make([]atomic.Int32, len(sizes))
		for i, size := range sizes {
			b.add(size, func() { done[i].Add(1) })
		}
		b.close()
		for i := range done {
			if times := done[i].Load(); times != 1 {
				t.Fatalf("job %d was done %d times", i, times)
			}
		}
	})
}

func TestAFullBacklogDoesNewWorkAtOnce(t *testing.T) {
	for _, limit := range []struct{ jobs, bytesEach int }{{maxBacklog, 1}, {4, maxBacklogBytes / 4}} {
		g, b, done := NewWithT(t), newBacklog(), 0
		for round := range 2 { // the second finds the room that the first has given back
			for range limit.jobs {
				b.add(limit.bytesEach, func() { done++ })
			}
			g.Expect(done).To(BeZero(), "round %d", round)
			b.add(limit.bytesEach, func() { done++ })
			g.Expect(done).To(Equal(1), "round %d", round)
			b.finish()
			g.Expect(done).To(Equal(limit.jobs+1), "round %d", round)
			done = 0
		}
	}
}
