package check

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailureAfterAStallIsNoVerdict(t *testing.T) {
	for _, test := range []struct {
		stall, since time.Duration
		ending, want Ending
	}{
		{0, 0, Broken, Broken},
		{2 * time.Second, 0, Broken, Broken},
		{8 * time.Second, 0, Broken, Inconclusive},
		{8 * time.Second, 0, Blocked, Inconclusive},
		{8 * time.Second, time.Minute, Broken, Broken},
		{8 * time.Second, 0, Held, Held},
	} {
		synctest.Test(t, func(t *testing.T) {
			run := newT(t.Context(), Check{}, Env{Slack: 10 * time.Second}, nil)
			synctest.Wait()
			run.stalls.beat(time.Now().Add(-test.stall))
			time.Sleep(test.since)
			run.end(&ending{kind: test.ending})
			if run.outcome.Ending != test.want {
				t.Errorf("%+v ended as %s", test, run.outcome.Ending)
			}
			time.Sleep(heartbeat)
		})
	}
}
