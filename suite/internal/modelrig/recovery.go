package modelrig

import (
	"time"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// This file has the operations of the recovery profile.

func (s *Subject) Pause() {
	if s.Model.Parked != model.Paused {
		s.parkedAt = time.Time{}
	}
	s.expectShown(s.Manager().TryPause(), s.Model.Pause())
}

// Resolve names an event, or with -1 the position at which the subscription began.
func (s *Subject) Resolve(event int) {
	s.Expect(s.Manager().TryResolve(s.Position(event+1)), s.Model.Resolve(event))
}

// SubscribeAgain asks for the subscription's name once more, with these members in place of the first ones.
func (s *Subject) SubscribeAgain(members Object) *Answer {
	return s.Owner().Hub.Post("/subscriptions", Merged(s.filter(), Named(s.ownType), members))
}

// RepeatName is SubscribeAgain with the same filter.
func (s *Subject) RepeatName(members Object) {
	a := s.SubscribeAgain(members)
	s.Expect(a, model.Answer{Status: 200, Requirement: "name-repeat"})
	s.compare(a, a.ResponseBody, s.Model.Pushing())
}
