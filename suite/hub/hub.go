// Package hub is the Ginkgo tree that tests a hub, in files that are named for its areas. Its specs speak only HTTP.
//
//	WAKE_TOKEN=... go test ./suite/hub -hub URL -ginkgo.label-filter=cursor-idempotency
//
// A spec works in event types, sources and subscriptions of its own, and deletes what it can: the log may be
// huge, and others may be writing to it. It reads before it acks. It asserts "not before" from causes, from
// before the request that started a timer was sent to after the answer came, so a slow machine cannot fail it.
// Where it asserts that nothing happens, it also shows that something can.
package hub

import (
	"github.com/wakespec/wakespec/suite/internal/catalog"
	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// Specs declares the tree, for the suite's own workers and tests. Reports list the areas in this order,
// and `conformance run` runs their Serial specs in it.
func Specs() {
	infoSpecs()
	contractSpecs()
	eventsSpecs()
	logSpecs()
	subscriptionsSpecs()
	mailboxSpecs()
	duplicatePingsSpecs()
	cursorIdempotencySpecs()
	concurrencySpecs()
	raceSpecs()
	browsersSpecs()
	resumeAfterAWeekSpecs()
	limitsSpecs()
	coalescingSpecs()
	parkingSpecs()
	deadLettersSpecs()
	capabilityOwnershipSpecs()
	filtersSpecs()
	schemaKeywordsSpecs()
	filterPathsSpecs()
	pathsSpecs()
	twinsSpecs()
	listsSpecs()
	rangesSpecs()
	memorySpecs()
	deletionsSpecs()
	statesSpecs()
	robustnessSpecs()
	pushSpecs()
	pushFailureSpecs()
	challengeSpecs()
	inFlightSpecs()
	historySpecs()
	outcomeSpecs()
	nameSpecs()
	startSpecs()
	recoverySpecs()
	durabilitySpecs()
	fullSpecs()
}

// Checks lists the checks of a hub.
func Checks() []check.Check { return catalog.Of("hub") }

// The conditions that the hub's description decides.
var (
	needsEconomics    = OnlyWhere("economics", "the hub has economics", (*Hub).HasEconomics)
	needsCapabilities = OnlyWhere("capabilities", "the hub has capabilities", (*Hub).HasCapabilities)
	needsFilters      = OnlyWhere("filters", "the hub has filters", (*Hub).HasFilters)
	needsHistory      = OnlyWhere("history", "the hub has history", (*Hub).HasHistory)
	needsRecovery     = OnlyWhere("recovery", "the hub has recovery", (*Hub).HasRecovery)
	needsOpenHub      = OnlyWhere("open-hub", "the hub is open", func(h *Hub) bool { return !h.HasCapabilities() })
	needsTestClock    = OnlyWhere("test-clock", "the hub offers the test clock",
		func(h *Hub) bool { return h.TestClock })
	needsHostile          = OnlyWhere("hostile", "the run has --hostile", func(h *Hub) bool { return h.Hostile })
	needsFill             = OnlyWhere("fill", "the run has --fill", func(h *Hub) bool { return h.FillMiB > 0 })
	needsTokensAndFilters = OnlyWhere("tokens-and-filters", "the hub has capabilities and filters",
		func(h *Hub) bool { return h.HasCapabilities() && h.HasFilters() })
	needsTimedEconomics = OnlyWhere("timed-economics", "the hub has economics and offers the test clock",
		func(h *Hub) bool { return h.HasEconomics() && h.TestClock })
)

// The conditions that a spec decides by itself, with OnlyIf.
var (
	needsInfo           = Condition("info", "the hub offers /info")
	needsMoreRoutes     = Condition("more-routes", "the hub has economics or capabilities")
	needsMissingProfile = Condition("missing-profile", "the hub lacks economics or filters")
	needsOtherParking   = Condition("other-parking", "the hub has capabilities, or parks after a failed push")
	needsCallback       = Condition("callback", "the hub has push and reaches the suite's callback")
	needsPushAccepted   = Condition("push-accepted", "the hub accepts a push subscription to the suite's callback")
	needsMovingOn       = Condition("moving-on", "the hub pushes to a new URL before the replaced one has answered")
	needsSizeLimit      = Condition("size-limit", "the hub states a max_event_bytes of at most 64 MiB")
	needsShortCap       = Condition("short-cap", "the hub states a max_wait_s of at most 120")
	needsSoak           = Condition("soak", "the run has the state of `conformance soak start`")
	needsOtherLimit     = Condition("other-limit", "--fill is enough to fill the hub with subscriptions or keys")
	needsRoomAgain      = Condition("room-again",
		"--fill is enough to fill the hub, and moving its clock by 100 days gives it room again")
	needsDecimalCursors = Condition("decimal-cursors",
		"the hub's cursors are decimal numbers, so that one beyond the end can be made")
)
