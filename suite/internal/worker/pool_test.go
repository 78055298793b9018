package worker

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMain(m *testing.M) {
	if Asked() {
		Serve(nil)
		return
	}
	os.Exit(m.Run())
}

// poolOf has an idle worker of each of those kinds.
func poolOf(t *testing.T, kinds ...Kind) (*Pool, []*process) {
	var workers []*process
	for _, kind := range kinds {
		w, err := start(kind)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		t.Cleanup(w.group.Kill)
		workers = append(workers, w)
	}
	return &Pool{idle: append([]*process{}, workers...)}, workers
}

func TestACheckGetsAWorkerThatServesIt(t *testing.T) {
	g := NewWithT(t)
	pool, workers := poolOf(t, Normal, Batch, Batch)
	g.Expect(pool.take(Batch)).To(BeIdenticalTo(workers[2]))
	g.Expect(pool.take(Normal)).To(BeIdenticalTo(workers[0]))

	replacement, err := pool.take(Normal)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(replacement.group.Kill)
	g.Expect(replacement.kind).To(Equal(Normal))
	g.Expect(workers[1].group.Done()).To(BeClosed(), "the batch worker, whose place it took")

	pool.idle = append(pool.idle, replacement)
	g.Expect(pool.take(Batch)).To(BeIdenticalTo(replacement))
}

func TestShrinkingKeepsOneNormalWorkerAndClosingNone(t *testing.T) {
	g := NewWithT(t)
	pool, workers := poolOf(t, Batch, Normal, Normal)
	pool.Shrink()
	pool.ending.Wait()
	g.Expect(workers[0].group.Done()).To(BeClosed())
	g.Expect(workers[1].group.Done()).NotTo(BeClosed())
	g.Expect(workers[2].group.Done()).To(BeClosed())
	pool.Close()
	g.Expect(workers[1].group.Done()).To(BeClosed())
}
