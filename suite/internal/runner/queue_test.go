package runner

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func TestEveryCheckStartsAndNoRoomIsOverfilled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		room := rapid.IntRange(1, 64).Draw(t, "room")
		role := rapid.SampledFrom([]string{"hub/", "target/"}).Draw(t, "role")
		sleeps := rapid.SliceOfN(rapid.IntRange(0, 20), 1, 100).Draw(t, "tenths of a second")
		slices.Sort(sleeps)
		var queue, running []planned
		for _, tenths := range slices.Backward(sleeps) {
			queue = append(queue, planned{Check: check.Check{ID: role, Takes: time.Duration(tenths) * time.Second / 10}})
		}
		for len(queue) > 0 {
			if i := nextToStart(queue, running, room); i >= 0 {
				running = append(running, queue[i])
				queue = slices.Delete(queue, i, i+1)
			} else if len(running) == 0 || len(running) < room && !queue[0].isBusy() {
				t.Fatalf("nothing starts beside %d checks", len(running))
			} else {
				ended := rapid.IntRange(0, len(running)-1).Draw(t, "ended")
				running = slices.Delete(running, ended, ended+1)
			}
			busy := slices.DeleteFunc(slices.Clone(running), func(c planned) bool { return !c.isBusy() })
			if len(running) > room || len(busy) > max(room, hubChecksAtOnce)/2 {
				t.Fatalf("%d checks run, of which %d are busy", len(running), len(busy))
			}
		}
	})
}
