package fair

import (
	"context"
	"testing"
)

func TestTurnsAreBoundedAndLeaveNothingBehind(t *testing.T) {
	var turns Turns
	var ends []func()
	take := func(tenant string) {
		end, err := turns.Take(t.Context(), tenant)
		if err != nil {
			t.Fatal(err)
		}
		ends = append(ends, end)
	}
	take("greedy")
	for range cap(turns.byTenant["greedy"].turns) - 1 {
		take("greedy")
	}
	take("other")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := turns.Take(ended, "greedy"); err == nil {
		t.Error("a tenant got more than its turns")
	}
	for _, end := range ends {
		end()
	}
	if len(turns.byTenant) > 0 {
		t.Errorf("%d tenants are still known, with no turn taken", len(turns.byTenant))
	}
}
