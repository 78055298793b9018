package bridge

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func instant(text string) time.Time {
	at, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		panic(err)
	}
	return at
}

func TestTicksWhereTheClocksChange(t *testing.T) {
	const berlin = "Europe/Berlin"
	// The first time of each is only where the search begins.
	for _, c := range []struct{ cron, zone, times string }{
		{"30 2 * * *", berlin, "2026-03-28T12:00Z 2026-03-29T03:00+02:00 2026-03-30T02:30+02:00"},
		{"0,30 2,3 * * *", berlin, "2026-03-28T12:00Z 2026-03-29T03:00+02:00 2026-03-29T03:30+02:00"},
		{"30 2 * * *", berlin, "2026-10-24T12:00Z 2026-10-25T02:30+02:00 2026-10-26T02:30+01:00"},
		{"30 2 * * *", berlin, "2026-10-25T02:10+01:00 2026-10-26T02:30+01:00"},
		{"30 * * * *", berlin, "2026-10-25T02:00+02:00 2026-10-25T02:30+02:00 2026-10-25T02:30+01:00"},
		{"30 * * * *", berlin, "2026-03-29T01:30+01:00 2026-03-29T03:30+02:00"},
		{"@daily", "America/Santiago", "2026-09-05T12:00Z 2026-09-06T01:00-03:00 2026-09-07T00:00-03:00"},
		{"15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00Z 2026-10-04T02:30+11:00 2026-10-05T02:15+11:00"},
		{"0 9 * * *", berlin, "2040-12-30T12:00Z 2040-12-31T09:00+01:00 2041-01-01T09:00+01:00"},
		{"0 0 29 2 *", berlin, "2096-03-01T00:00Z 2104-02-29T00:00+01:00"},
		{"0 0 13 * 7", "UTC", "2026-01-10T00:00Z 2026-01-11T00:00Z 2026-01-13T00:00Z"},
		{"0 0 L * *", "UTC", "2026-02-01T00:00Z 2026-02-28T00:00Z"},
		{"0 0 * * FRI#3", "UTC", "2026-01-01T00:00Z 2026-01-16T00:00Z"},
	} {
		g := NewWithT(t)
		s, err := parseSchedule(c.cron, c.zone)
		g.Expect(err).NotTo(HaveOccurred())
		times := strings.Fields(c.times)
		for i, want := range times[1:] {
			g.Expect(s.next(instant(times[i]))).To(BeTemporally("==", instant(want)), "%v", c)
		}
	}
}

// Two timers agree only if the ticks do not depend on when one looks.
func TestTicksAreTheSameFromEveryMoment(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"} {
		for _, expression := range []string{"30 2 * * *", "*/20 0-3,23 * * *", "45 * * * *", "@daily"} {
			s, err := parseSchedule(expression, zone)
			g.Expect(err).NotTo(HaveOccurred())
			for change := instant("2026-01-01T00:00Z"); change.Year() < 2028; {
				_, change = change.In(s.zone).ZoneBounds()
				first := s.next(change.Add(-30 * time.Hour))
				for tick := first; tick.Before(change.Add(5 * time.Hour)); tick = s.next(tick) {
					between := tick.Add(time.Duration(random.Int64N(int64(s.next(tick).Sub(tick)))))
					g.Expect(s.next(between)).To(Equal(s.next(tick)))
					g.Expect(s.last(first, between)).To(Equal(tick))
				}
			}
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"* * * * * *", "0 9 1W * MON", "@every 1s", "*/0 * * * *", "TZ="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		now := instant("2026-03-29T00:59Z")
		if s, err := parseSchedule(expression, "Europe/Berlin"); err == nil && !s.next(now).After(now) {
			t.Fatal("the next tick is not later")
		}
	})
}

func TestABadScheduleIsExplained(t *testing.T) {
	r := newRig(t)
	for expression, want := range map[string]string{
		"": "no cron expression", "* * * *": "fields", "61 * * * *": "61", "0 0 30 2 *": "never comes",
		"@every 5m": "no time of day", "CRON_TZ=UTC 0 9 * * *": "--tz", strings.Repeat("1,", 600): "too long",
	} {
		timer := Timer{Sink: r.sink, Polling: r.once(), Cron: expression, Type: "tick"}
		r.Expect(timer.Run(t.Context())).To(MatchError(ContainSubstring(want)))
		r.Expect(timer.StateFile).NotTo(BeAnExistingFile())
	}
	r.Expect(Timer{Cron: "@daily", Zone: "Mars"}.Run(t.Context())).To(MatchError(ContainSubstring("no time zone")))
}

func TestMissedTicksGiveOneEvent(t *testing.T) {
	r := newRig(t)
	timer := Timer{Sink: r.sink, Polling: r.once(), Cron: "0 9 * * *", Zone: "Europe/Berlin", Type: "tick"}
	ticks, _ := parseSchedule(timer.Cron, timer.Zone)
	look := func(now string) error {
		file, err := openState[timerState](timer.Polling, "")
		r.Expect(err).NotTo(HaveOccurred())
		defer file.close()
		return timer.catchUp(t.Context(), ticks, file, instant(now))
	}
	r.Expect(look("2099-01-01T00:00Z")).To(Succeed()) // a clock that is wrong
	r.Expect(look("2026-01-01T12:00Z")).To(Succeed())
	r.Expect(look("2026-01-02T07:59Z")).To(Succeed())
	r.Expect(r.events()).To(BeEmpty())
	r.hubDown()
	r.Expect(look("2026-01-02T08:00Z")).NotTo(Succeed())
	r.hubUp()
	r.Expect(look("2026-01-05T12:00Z")).To(Succeed())
	r.Expect(r.ids()).To(Equal([]string{"tick@2026-01-05T08:00:00Z"}))
	r.Expect(r.events()[0].Data).To(MatchJSON(`{"cron": "0 9 * * *", "zone": "Europe/Berlin",
		"scheduled": "2026-01-05T09:00:00+01:00", "missed_since": "2026-01-02T09:00:00+01:00"}`))
	tries := r.emits.Load()
	r.Expect(look("2026-01-06T07:59Z")).To(Succeed())
	r.Expect(r.emits.Load()).To(Equal(tries))
}

func TestATimerWaitsOutAnOutageButNotARefusal(t *testing.T) {
	r := newRig(t, "tick")
	timer := Timer{Sink: r.sink, Polling: r.once(), Cron: "* * * * * *", Type: "tick"}
	timer.Once, timer.Interval = false, time.Hour
	forbidden := timer
	forbidden.Type, forbidden.StateFile = "other", r.once().StateFile
	r.Expect(forbidden.Run(t.Context())).To(MatchError(ContainSubstring("403")))
	r.hubDown()
	r.background(timer.Run)
	r.Eventually(r.log).Should(ContainSubstring("waiting for the hub"))
	r.hubUp()
	r.Eventually(r.events).ShouldNot(BeEmpty())
}
