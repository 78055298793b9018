package runner

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// play sends at the pacer's rate for some minutes to a hub that refuses as given, and returns the mean accepted rate.
func play(p *pacer, refuses func(sent int) int) (mean float64) {
	const steps = 300
	now := time.Now()
	p.count(check.Tally{Refused: refusalsToPace}, now)
	for range steps {
		now = now.Add(step)
		sent := int(min(p.rate(), 4000))
		refused := refuses(sent)
		p.count(check.Tally{Accepted: sent - refused, Refused: refused, Paced: true}, now)
		mean += float64(sent-refused) / steps
	}
	return mean
}

func TestThePaceSettlesNearTheLimit(t *testing.T) {
	for _, limit := range []int{5, 20, 100, 1000} {
		mean := play(newPacer(0), func(sent int) int { return max(0, sent-limit) })
		NewWithT(t).Expect(mean).To(BeNumerically(">", 0.75*float64(limit)), "with a limit of %d", limit)
	}
}

func TestRefusalsThatNoRatePreventsDoNotStopTheRun(t *testing.T) {
	mean := play(newPacer(0), func(sent int) int { return 1 + sent/20 })
	NewWithT(t).Expect(mean).To(BeNumerically(">", 15))
}

// A check that runs alone sits out each refusal, so that a second may hold nothing else.
func TestChanceRefusalsOfALoneCheckDoNotBringThePaceDown(t *testing.T) {
	for seed := range uint64(20) {
		p, chance, now := newPacer(0), rand.New(rand.NewPCG(seed, 0)), time.Now()
		p.count(check.Tally{Refused: refusalsToPace}, now)
		for range 2000 {
			tally, pause := check.Tally{Accepted: 1, Paced: true}, time.Duration(float64(time.Second)/p.rate())
			if chance.IntN(20) == 0 {
				tally, pause = check.Tally{Refused: 1, Paced: true}, time.Second
			}
			now = now.Add(pause)
			p.count(tally, now)
		}
		NewWithT(t).Expect(p.rate()).To(BeNumerically(">", 3*leastRate), "with seed %d", seed)
	}
}

func TestAFewRefusalsDoNotBeginThePacing(t *testing.T) {
	p := newPacer(0)
	for range 100 {
		p.count(check.Tally{Accepted: 10, Refused: 1}, time.Now())
	}
	NewWithT(t).Expect(p.rate()).To(BeZero())
}

func TestARunFitsItselfToEachLimit(t *testing.T) {
	g := NewWithT(t)
	config, none := Config{Hub: Hub{URL: "http://hub"}}, math.Inf(1)
	g.Expect(config.room(resources{none, none, none})).To(Equal(room{hub: hubChecksAtOnce}))
	for _, limits := range []resources{{256, none, none}, {none, 128, none}, {none, none, 256}, {1, 1, 1}} {
		g.Expect(config.room(limits).hub).To(And(BeNumerically(">=", 1), BeNumerically("<", hubChecksAtOnce)))
	}
}
