package hub

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

var operations = slices.Concat(changes, looks, noOps, refusals, elsewhere)

// rowsOfTheTable are those of states.go. Operations that leave a subscription as it is share a row with others of
// their kind and profile, since setting it up and probing it takes far longer than they do.
func rowsOfTheTable() []Operation {
	return slices.Concat(changes, operationsNamed("sibling"), List(
		joined("idle-reads", "looking for new work", "read-again", "brief-wait", "emit-other"),
		joined("repeats", "repeating an ack or an event", "stale-ack", "repeat"),
		joined("malformed", "a malformed request",
			"bad-read", "bad-wait", "bad-emit", "bad-body", "no-cursor", "conflict", "bad-cursor"),
		joined("needless", "a needless patch, skip or resume", "patch-alike", "look", "stale-skip", "resume-active"),
		joined("refused", "a refused patch, renewal or skip",
			"patch-out-of-range", "patch-of-cursor", "lost-lease", "skip-later"),
		joined("bad-delivery", "a refused change of delivery", "bad-delivery", "failed-challenge"),
		joined("forbidden", "a request without the right to it",
			"by-a-stranger", "by-its-agent", "by-an-old-token", "past-unread", "other-key"),
	))
}

// joined tests the requirement of its first part. A finding goes to that of the part which shows it by itself.
func joined(name, title string, parts ...string) Operation {
	all := operationsNamed(parts...)
	return Operation{Name: name, Title: title, Requirement: all[0].Requirement, Parts: all}
}

// everyKindOfOperation joins those that leave a subscription as it is into one, which is as telling and much quicker.
func everyKindOfOperation() []Operation {
	idle := Operation{Title: "requests that change nothing", Parts: slices.Concat(looks, noOps, refusals, elsewhere)}
	return append(slices.Clone(changes), idle)
}

// operationsNamed picks some, also of those that recovery adds.
func operationsNamed(names ...string) []Operation {
	all := slices.Concat(operations, recoveryChanges, recoveryNoOps)
	return Map(names, func(name string) Operation {
		return all[slices.IndexFunc(all, func(op Operation) bool { return op.Name == name })]
	})
}

func hasPending(s *Subject) bool { return s.Model.Pending() > 0 }

func hasBacklog(s *Subject) bool { return len(s.Model.Arrivals) >= Backlog }

// eventsThatMatter are, of the backlog, the last that the cursor has passed, the oldest pending one and the newest.
func eventsThatMatter(s *Subject) []int {
	passed := s.Model.Passed
	return slices.Compact(List(max(passed-1, 0), min(passed, Backlog-1), Backlog-1))
}

func hasLease(s *Subject) bool { return s.Model.Leased() }

func patching(change func(*model.Limits)) func(*Subject) {
	return func(s *Subject) { s.Patch(change) }
}

var changes = []Operation{
	{Name: "emit", Title: "an event that matches", Requirement: "pending-count", Do: func(s *Subject) { s.Emit() }},
	{Name: "read", Title: "a read", Requirement: "sub-read", Do: func(s *Subject) { s.Read(0) }},
	{Name: "wait", Title: "a wait", Requirement: "wait-due", Do: wait},
	{Name: "ack-one", Title: "an ack that leaves work", Requirement: "ack-moves", When: hasPending,
		Do: func(s *Subject) {
			s.Read(1)
			s.Ack(s.Model.Passed + 1)
		}},
	{Name: "ack-page", Title: "an ack of the last page", Requirement: "ack-moves", When: hasPending,
		Do: (*Subject).AckPage},
	{Name: "delete", Title: "its deletion", Requirement: "sub-delete", Do: (*Subject).Delete},

	{Name: "patch-longer", Title: "a patch that raises every limit", Requirement: "patch-applies",
		Do: patching(func(l *model.Limits) {
			l.Lease, l.MinInterval, l.Budget, l.ParkAfter = 2*time.Hour, 2*l.MinInterval, l.Budget+1, l.ParkAfter+1
			l.BatchWindow *= 2
		})},
	{Name: "patch-tighter", Title: "a patch that lowers the budget and park_after", Requirement: "patch-applies",
		Do: patching(func(l *model.Limits) { l.Budget, l.ParkAfter = 1, 1 })},
	{Name: "patch-off", Title: "a patch that lifts the limits", Requirement: "patch-applies",
		Do: func(s *Subject) {
			s.Patch(func(l *model.Limits) {
				l.BatchWindow, l.MinInterval, l.Budget = 0, 0, 0
				if !s.Model.Pushing() {
					l.Lease = 0
				}
			})
		}},
	{Name: "renew", Title: "a renewal", Requirement: "lease-renew", When: hasLease,
		Do: func(s *Subject) { s.Renew(s.Model.LeaseHolder) }},
	{Name: "release", Title: "a release", Requirement: "lease-release", When: hasLease, Do: release},
	{Name: "resume", Title: "resume while it is parked", Requirement: "unpark-resume", Do: resume,
		When: func(s *Subject) bool { return s.Model.Parked != "" }},
	{Name: "skip", Title: "a skip", Requirement: "skip-one", When: hasPending,
		Do: func(s *Subject) { s.Skip(s.Model.Passed) }},

	{Name: "rotate", Title: "a rotation of its token", Requirement: "token-rotation", Do: (*Subject).Rotate,
		When: func(s *Subject) bool { return !s.Model.Revoked }},
	{Name: "revoke", Title: "the deletion of its key", Requirement: "revocation-parks", Do: revoke,
		When: (*Subject).Owned},

	{Name: "to-webhook", Title: "a patch to a new webhook", Requirement: "push-limits", Do: pushTo(patient),
		When: func(s *Subject) bool { return !s.Waiting() }},
	{Name: "to-polling", Title: "a patch to polling", Requirement: "push-replace", Do: (*Subject).StopPushing,
		When: func(s *Subject) bool { return s.Model.Pushing() }},
}

// looks have no rule of their own against a change, which therefore breaks the rule for what has changed.
var looks = []Operation{
	{Name: "look", Title: "a look at it, its dead letters and the log", Requirement: "wake-counted",
		Do: func(s *Subject) {
			s.Worker().Get()
			s.Worker().DeadLetters()
			s.Hub.Log(0, s.Hub.Name("*"))(s.Sub.Initial)
		}},
	{Name: "read-again", Title: "a read of what was read before", Requirement: "sub-read",
		When: func(s *Subject) bool { return s.Model.Delivered > s.Model.Passed },
		Do: func(s *Subject) {
			s.Read(1)
			s.Worker().Reader(1)(s.Sub.Initial)
		}},
	{Name: "brief-wait", Title: "a wait that times out", Requirement: "wait-only-matching",
		When: func(s *Subject) bool { return s.Model.HeldBy() != "" },
		Do:   (*Subject).WaitBriefly},
	{Name: "patch-alike", Title: "an empty patch, and one of every limit as it is", Requirement: "patch-keeps-spent",
		ChangesNothing: true, Do: func(s *Subject) {
			s.Patch(func(*model.Limits) {})
			s.PatchAlike()
		}},
}

var noOps = []Operation{
	{Name: "stale-ack", Title: "an ack at or behind the cursor", Requirement: "ack-monotonic", ChangesNothing: true,
		Do: func(s *Subject) {
			s.Ack(s.Model.Passed)
			s.Ack(0)
		}},
	{Name: "stale-skip", Title: "a skip at or behind the cursor", Requirement: "skip-repeat", ChangesNothing: true,
		Do: func(s *Subject) {
			s.Skip(s.Model.Passed - 1)
			s.Skip(-1)
		}},
	{Name: "resume-active", Title: "resume while it is active", Requirement: "resume-active", ChangesNothing: true,
		When: func(s *Subject) bool { return s.Model.Parked == "" }, Do: resume},
	{Name: "repeat", Title: "a repeat of an event", Requirement: "emit-repeat", ChangesNothing: true,
		When: hasBacklog,
		Do: func(s *Subject) {
			for _, event := range eventsThatMatter(s) {
				s.Expect(s.Hub.Post("/events", s.Repeat(event)), model.Answer{Status: 200, Requirement: "emit-repeat"})
			}
		}},
}

var elsewhere = []Operation{
	{Name: "emit-other", Title: "an event that does not match", Requirement: "wait-only-matching",
		Do: func(s *Subject) { s.Hub.Emit(s.Draft(s.Hub.OfType("other"))) }},
	{Name: "other-key", Title: "the life and death of another key", Requirement: "key-revocation",
		Do: func(s *Subject) {
			key := s.Hub.SubscriberKey()
			s.Hub.As(key.Token).TrySubscribe(OnlyTypes(s.Draft()["type"].(string)))
			s.Hub.Revoke(key)
		}},
	{Name: "sibling", Title: "work on another subscription of its owner", Requirement: "pending-count", Do: workOnSibling,
		When: func(s *Subject) bool { return s.Model.Push.Failed == 0 }},
}

// workOnSibling takes a subscription with the same filter through its whole life.
func workOnSibling(s *Subject) {
	owner := s.Owner().Hub
	sibling := owner.Adopt(owner.Post("/subscriptions", Filter(Object{"types": List(s.Draft()["type"])})))
	s.Emit()
	wake := Body[Ping](sibling.Poll()).Wake
	if s.Has(spec.Economics) {
		sibling.Release(wake)
		sibling.Patch(Object{"lease_s": 1, "park_after": 1})
		sibling.Poll()
		sibling.Resume()
	}
	sibling.CatchUp()
	if s.Has(spec.Capabilities) {
		sibling.Rotate()
	}
	owner.Delete(sibling.Path).Need("sub-delete", http.StatusNoContent)
}

// refusal is an operation whose requests all get one refusal.
func refusal(name, title string, want model.Answer, requests func(*Subject) []*Answer) Operation {
	return Operation{Name: name, Title: title, Requirement: want.Requirement, ChangesNothing: true,
		Do: func(s *Subject) {
			for _, a := range requests(s) {
				s.Expect(a, want)
			}
		}}
}

func invalid(requirement string) model.Answer {
	return model.Answer{Status: 400, Code: "invalid_request", Requirement: requirement}
}

// goodLimits would be accepted by themselves, and would show.
var goodLimits = Merged(Object{"batch_window_s": 7, "min_interval_s": 7, "lease_s": 7, "park_after": 77}, Budget(77, 7))

var refusals = []Operation{
	refusal("bad-read", "a read with a limit out of range", invalid("limit-invalid"), func(s *Subject) []*Answer {
		return List(s.Worker().Page("", 1001))
	}),
	refusal("bad-wait", "a wait with a malformed timeout", invalid("wait-timeout-invalid"), func(s *Subject) []*Answer {
		return List(s.Worker().WaitAsWritten("-1", 0, nil))
	}),
	refusal("bad-emit", "an event that is refused", invalid("emit-invalid"), func(s *Subject) []*Answer {
		return List(s.Hub.Post("/events", s.Draft(Object{"time": "noon"})))
	}),
	refusal("bad-body", "a body that breaks off", invalid("malformed-body"), func(s *Subject) []*Answer {
		body := fmt.Sprintf(`{"cursor":%q,`, s.Position(s.Model.Delivered))
		return List(s.Worker().Post("ack", body))
	}),
	{Name: "no-cursor", Title: "an ack with no cursor", Requirement: "ack-missing-cursor", ChangesNothing: true,
		Do: func(s *Subject) {
			s.Expect(s.Worker().Post("ack", Object{}), model.Answer{Status: 400, Requirement: "ack-missing-cursor"})
		}},
	{Name: "conflict", Title: "an event with the id of another", Requirement: "emit-conflict", ChangesNothing: true,
		When: hasBacklog,
		Do: func(s *Subject) {
			a := s.Hub.Post("/events", Merged(s.Repeat(min(s.Model.Passed, Backlog-1)), Object{"subject": "another"}))
			s.Expect(a, model.Answer{Status: 409, Code: "id_conflict", Requirement: "emit-conflict"})
		}},
	refusal("bad-cursor", "a malformed cursor",
		model.Answer{Status: 400, Code: "invalid_cursor", Requirement: "cursor-malformed"}, func(s *Subject) []*Answer {
			answers := List(s.Worker().TryAck("no cursor"), s.Worker().Page("no cursor", 0))
			if s.Has(spec.Economics) {
				answers = append(answers, s.Manager().TrySkip("no cursor"))
			}
			return answers
		}),
	refusal("patch-out-of-range", "a patch with one limit out of range", invalid("limits-range"),
		func(s *Subject) []*Answer {
			return List(s.Manager().TryPatch(Merged(goodLimits, Object{"park_after": 0})),
				s.Manager().TryPatch(Merged(goodLimits, Object{"batch_window_s": -1})))
		}),
	refusal("patch-of-cursor", "a patch that also names the cursor", invalid("patch-refused"),
		func(s *Subject) []*Answer {
			return List(s.Manager().TryPatch(Merged(goodLimits, Object{"cursor": s.Position(s.Model.Delivered)})))
		}),
	refusal("bad-delivery", "a patch with a malformed delivery", invalid("delivery-invalid"), func(s *Subject) []*Answer {
		return List(s.Manager().TryPatch(Merged(goodLimits, Object{"delivery": Object{"mode": "webhook"}})))
	}),
	refusal("failed-challenge", "a patch whose challenge fails",
		model.Answer{Status: 400, Code: "verification_failed", Requirement: "challenge-failed"},
		func(s *Subject) []*Answer {
			r := s.Hub.NewReceiver()
			r.OnChallenge(func(w http.ResponseWriter, _ string) { fmt.Fprint(w, "no") })
			return List(s.Manager().TryPatch(Merged(goodLimits, r.Delivery())))
		}),
	{Name: "lost-lease", Title: "a renewal and a release without the lease", Requirement: "lease-lost",
		ChangesNothing: true, Do: func(s *Subject) {
			wake := s.Model.Wakes
			if s.Model.Leased() {
				wake = s.Model.LeaseHolder - 1
			}
			s.Renew(wake)
			s.Release(wake)
		}},
	{Name: "skip-later", Title: "a skip of a later event", Requirement: "skip-not-blocking", ChangesNothing: true,
		When: func(s *Subject) bool { return s.Model.Pending() > 1 },
		Do:   func(s *Subject) { s.Skip(len(s.Model.Arrivals) - 1) }},
	{Name: "past-unread", Title: "an ack and a read past an unread event", Requirement: "ack-delivered-only",
		ChangesNothing: true, When: func(s *Subject) bool { return s.Model.Delivered < len(s.Model.Arrivals) },
		Do: func(s *Subject) {
			s.Ack(len(s.Model.Arrivals))
			s.Expect(s.Worker().Page(s.Position(s.Model.Delivered+1), 0), model.NotDelivered)
		}},
	{Name: "by-its-agent", Title: "what only an owner may do, tried with its own token", Requirement: "auth-forbidden",
		ChangesNothing: true, When: func(s *Subject) bool { return !s.Model.Revoked }, Do: func(s *Subject) {
			for _, a := range ownersRequests(s, s.Agent()) {
				s.Expect(a, model.Answer{Status: 403, Code: "forbidden", Requirement: "auth-forbidden"})
			}
		}},
	{Name: "by-a-stranger", Title: "every request with another key", Requirement: "auth-forbidden",
		ChangesNothing: true, Do: func(s *Subject) {
			for _, a := range allRequests(s, s.Stranger()) {
				s.Hub.Under("auth-forbidden").Expect(a).To(HaveStatus(403, 404), "%s", a)
			}
		}},
	refusal("by-an-old-token", "every request with a rotated token or none",
		model.Answer{Status: 401, Code: "unauthorized", Requirement: "auth-required"},
		func(s *Subject) []*Answer { return allRequests(s, s.Former()) }),
}

// ownersRequests would each change something, if they came from the owner.
func ownersRequests(s *Subject, by *Subscription) []*Answer {
	answers := List(by.Post("token", nil), by.Hub.Delete(by.Path))
	if s.Has(spec.Economics) {
		oldest := s.Position(min(s.Model.Passed+1, len(s.Model.Arrivals)))
		answers = append(answers, by.TryPatch(goodLimits), by.Resume(), by.TrySkip(oldest))
	}
	if s.Has(spec.Recovery) {
		answers = append(answers, by.TryPause(), by.TryResolve(s.Position(min(2, len(s.Model.Arrivals)))))
	}
	return answers
}

func allRequests(s *Subject, by *Subscription) []*Answer {
	answers := append(ownersRequests(s, by), by.Page("", 0), by.Poll(), by.TryAck(s.Position(s.Model.Delivered)))
	if s.Has(spec.Economics) {
		wake := s.WakeID(s.Model.LeaseHolder)
		answers = append(answers, by.Renew(wake), by.Release(wake), by.Hub.Get(by.Path+"/dead-letters"))
	}
	return answers
}
