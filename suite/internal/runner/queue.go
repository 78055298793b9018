package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wakespec/wakespec/suite/internal/worker"
)

// While other checks wait too, one place in busyShare goes to busy ones: more would only queue for the processors.
// One in quickShare goes to those among them that hardly sleep, so that the processors always have work.
const busyShare, quickShare = 3, 9

// isBusy reports whether the check spends its time on requests to the hub, rather than on sleeping.
func (c planned) isBusy() bool { return c.OfHub() && c.Takes < time.Second }

func (c planned) isQuick() bool { return c.OfHub() && c.Takes <= 100*time.Millisecond }

func (c planned) kindOfWorker() worker.Kind {
	if c.isBusy() && !c.Quiet {
		return worker.Batch
	}
	return worker.Normal
}

// each calls fn for the checks of one role, as many at once as there is room for and until ctx ends.
func (r *run) each(ctx context.Context, checks []planned, fn func(planned)) {
	slowestFirst := func(a, b planned) int { return cmp.Compare(b.Takes, a.Takes) }
	queue := slices.SortedStableFunc(slices.Values(checks), slowestFirst)
	var running []planned
	ended := make(chan string)
	for ctx.Err() == nil && len(queue) > 0 {
		index := nextToStart(queue, running, r.roomFor(queue[0].Check))
		if index < 0 {
			id := <-ended
			running = slices.DeleteFunc(running, func(c planned) bool { return c.ID == id })
			continue
		}
		c := queue[index]
		queue = slices.Delete(queue, index, index+1)
		running = append(running, c)
		go func() {
			r.slots <- struct{}{}
			if ctx.Err() == nil {
				fn(c)
			}
			<-r.slots
			ended <- c.ID
		}()
	}
	for range running {
		<-ended
	}
}

// nextToStart returns an index in a queue that has the slowest first, or -1 if another check has to end before.
func nextToStart(queue, running []planned, room int) int {
	busy, quick := 0, 0
	for _, c := range running {
		if c.isBusy() {
			busy++
		}
		if c.isQuick() {
			quick++
		}
	}
	index := 0
	if busy < room/busyShare {
		index = max(index, slices.IndexFunc(queue, planned.isBusy))
		if quick < room/quickShare {
			index = max(index, slices.IndexFunc(queue, planned.isQuick))
		}
	}
	// Busy checks also get the places that no other wants, as far as the memory of a usual run allows.
	mostBusy := max(room, hubChecksAtOnce) / 2
	if len(running) >= room || queue[index].isBusy() && busy >= mostBusy {
		return -1
	}
	return index
}
