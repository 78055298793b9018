package faults

import (
	"math"

	"github.com/wakespec/wakespec/reference/hub"
)

// rangeFaults show a limit as it was given, and spoil it at one end of its range.
var rangeFaults = []variant{
	{"budget-timer-overflows", "budget-enforced", "reopens a budget of 1 in 30 days at once: its timer has 2^31 ms",
		misreadsLimits(func(s *hub.Subscription) {
			if s.Budget.PerS*1000 > math.MaxInt32 {
				s.Budget.PerS = 0.001
			}
		})},
	{"window-in-16-bits", "batch-window", "keeps batch_window_s in 16 bits",
		misreadsLimits(func(s *hub.Subscription) { s.BatchWindowS = in16Bits(s.BatchWindowS) })},
	{"interval-in-16-bits", "min-interval", "keeps min_interval_s in 16 bits",
		misreadsLimits(func(s *hub.Subscription) { s.MinIntervalS = in16Bits(s.MinIntervalS) })},
	{"lease-in-16-bits", "lease-holds", "keeps lease_s in 16 bits",
		misreadsLimits(func(s *hub.Subscription) { s.LeaseS = in16Bits(s.LeaseS) })},
	{"budget-in-16-bits", "budget-enforced", "keeps the wakes of a budget in 16 bits",
		misreadsLimits(func(s *hub.Subscription) { s.Budget.Wakes %= 1 << 16 })},
	{"park-after-in-16-bits", "park-not-before", "keeps park_after in 16 bits",
		misreadsLimits(func(s *hub.Subscription) { s.ParkAfter %= 1 << 16 })},
	{"count-in-8-bits", "wake-counted", "stops counting wakes at 255",
		afterUpdate(wait, func(_ hub.Subscription, s *hub.Subscription) { s.Unanswered = min(s.Unanswered, 255) })},
	{"window-rounded", "batch-window", "rounds batch_window_s to whole seconds",
		misreadsLimits(func(s *hub.Subscription) { s.BatchWindowS = math.Round(s.BatchWindowS) })},
	{"interval-rounded", "min-interval", "rounds min_interval_s to whole seconds",
		misreadsLimits(func(s *hub.Subscription) { s.MinIntervalS = math.Round(s.MinIntervalS) })},
	{"lease-rounded", "lease-holds", "rounds lease_s to whole seconds",
		misreadsLimits(func(s *hub.Subscription) { s.LeaseS = math.Round(s.LeaseS) })},
	{"budget-window-rounded", "budget-enforced", "rounds per_s to whole seconds",
		misreadsLimits(func(s *hub.Subscription) { s.Budget.PerS = math.Round(s.Budget.PerS) })},
}

func in16Bits(seconds float64) float64 { return math.Mod(seconds, 1<<16) }

func misreadsLimits(amend func(*hub.Subscription)) func(*rig) {
	return aroundUpdate(wait, misreading(amend))
}
