// Package hub holds the checks of a hub, one file for each area. They speak only HTTP to it.
//
// A check works in event types, sources and subscriptions of its own, and deletes what it can: the log may be
// huge, and others may be writing to it. It reads before it acks. It asserts "not before" from causes, from
// before the request that started a timer was sent to after the answer came, so a slow machine cannot fail it.
// Where it asserts that nothing happens, it also shows that something can.
package hub

import (
	"slices"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Checks lists the checks of a hub. Those that run alone run in this order, so the likeliest to crash it come last.
func Checks() []check.Check {
	return slices.Concat(
		infoChecks(), contractChecks(), eventChecks(), dataChecks(), logChecks(), subscriptionChecks(), mailboxChecks(),
		duplicatePingChecks(), cursorChecks(), concurrencyChecks(), browserChecks(), weekChecks(),
		limitChecks(), coalescingChecks(), leaseChecks(), parkingChecks(), deadLetterChecks(),
		accessChecks(), keyChecks(), revocationChecks(), filterChecks(),
		crowdChecks(), bodyChecks(), filterEdgeChecks(),
		pushSetupChecks(), pushChecks(), pushRetryChecks(), durabilityChecks(), robustnessChecks(),
	)
}

// option sets how a check is scheduled.
type option func(*check.Check)

func takes(seconds float64) option { return func(c *check.Check) { c.Takes = secs(seconds) } }

func when(condition string) option { return func(c *check.Check) { c.When = condition } }

func alone(c *check.Check) { c.Alone = true }

func long(c *check.Check) { c.Long = true }

// define declares the check hub/<id> of one requirement.
func define(id, requirement, title string, run func(h *session), options ...option) check.Check {
	c := check.Check{ID: "hub/" + id, Requires: requirement, Title: title, Run: func(t *check.T) { run(newSession(t)) }}
	for _, apply := range options {
		apply(&c)
	}
	return c
}

func secs(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
