package main

import (
	"testing"

	"github.com/wakespec/wakespec/internal/cli/trials"
)

// Durability faults need a database and a process to kill, so they are tried here and not with the others.
func TestDurabilityFaultsAreCaught(t *testing.T) {
	t.Parallel()
	tried := 0
	for _, catch := range trials.Catches() {
		if !catch.NeedsWake() {
			continue
		}
		tried++
		t.Run(catch.Fault.Name, func(t *testing.T) {
			t.Parallel()
			if err := (trials.Settings{Wake: "wake"}).Prove(t.Context(), catch); err != nil {
				t.Error(err)
			}
		})
	}
	if tried == 0 {
		t.Error("there is no durability fault")
	}
}
