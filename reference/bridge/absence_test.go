package bridge

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

func (r *rig) absence() Absence {
	key, err := r.operator.CreateKey(r.t.Context(), client.Key{Role: "subscriber", Types: []string{"paid", "shipped"}})
	r.Expect(err).To(Succeed())
	return Absence{
		Sink: r.sink, Polling: r.once(), Reader: r.operator.WithToken(key.Token),
		Start: []string{"paid"}, End: []string{"shipped"}, Within: time.Hour, Type: "late",
	}
}

func (r *rig) happened(eventType, subject string, minutesAgo int) {
	at := time.Now().Add(-time.Duration(minutesAgo) * time.Minute).Format(time.RFC3339)
	event := client.Event{Type: eventType, Source: "shop", Subject: subject, Time: at}
	r.Expect(r.operator.Emit(r.t.Context(), event)).Error().To(Succeed())
}

func (r *rig) alarms() (subjects []string) {
	page, err := r.operator.Events(r.t.Context(), client.Query{Types: []string{"late"}, Limit: 1000})
	r.Expect(err).To(Succeed())
	for _, event := range page.Events {
		subjects = append(subjects, event.Subject)
	}
	return subjects
}

func TestAnAbsenceJudgesAlikeHoweverLateItReads(t *testing.T) {
	// Each step is s for a start, e for an end or b for both, and its minute. An end may take 10.
	for story, want := range map[string][]int{
		"s0 e10":         nil,
		"s0":             {0},
		"s0 e11":         {0},
		"e0 s1":          {1},
		"s0 s5 e12":      {0},
		"s0 s20 e25":     {0},
		"s0 e1 s2":       {2},
		"s0 s20":         {0, 20},
		"b0 b9 b18 b40":  {18, 40},
		"s0 e1 e2 s3 e4": nil,
		"b30 b0 e35":     nil,
	} {
		for _, live := range []bool{true, false} {
			a := Absence{Start: []string{"s", "b"}, End: []string{"e", "b"}, Within: 10 * time.Minute}
			begin := instant("2026-01-01T00:00Z")
			var state absenceState
			for step := range strings.FieldsSeq(story) {
				minutes, _ := time.ParseDuration(step[1:] + "m")
				at, now := begin.Add(minutes), begin.Add(24*time.Hour)
				if live {
					now = at
					state.expire(a.Within, now)
				}
				state.note(a, client.Event{Type: step[:1], Time: at.Format(time.RFC3339)}, now)
			}
			state.expire(a.Within, begin.Add(24*time.Hour))
			var got []int
			for _, late := range state.Late {
				got = append(got, int(late.Started.Sub(begin).Minutes()))
			}
			NewWithT(t).Expect(got).To(Equal(want), "%s, live: %t", story, live)
		}
	}
}

func TestAnAbsenceReadsEveryPageBeforeItJudges(t *testing.T) {
	r := newRig(t)
	a := r.absence()
	r.happened("paid", "before the bridge", 300)
	r.Expect(a.Run(t.Context())).To(Succeed())
	long := strings.Repeat("é", 5000)
	r.happened("paid", "in time", 200)
	r.happened("paid", long, 190)
	r.happened("paid", "never", 180)
	r.happened("paid", "not yet", 30)
	for i := range 1000 {
		r.happened("shipped", fmt.Sprint(i), 170)
	}
	r.happened("shipped", "in time", 160)
	r.happened("shipped", long+"r", 160)

	r.hubDown()
	r.Expect(a.Run(t.Context())).NotTo(Succeed())
	r.hubUp()
	r.Expect(a.Run(t.Context())).To(Succeed())
	r.Expect(r.alarms()).To(Equal([]string{bounded(long), "never"}))
	r.Expect(r.operator.Subscriptions(t.Context())).To(ConsistOf(HaveField("Pending", 0)))

	a.Backfill, a.StateFile = true, r.once().StateFile
	r.Expect(a.Run(t.Context())).To(Succeed())
	r.Expect(r.alarms()).To(Equal([]string{bounded(long), "never", "before the bridge"}))
}

func TestAnAbsenceThatHasLostItsPlace(t *testing.T) {
	r := newRig(t)
	a := r.absence()
	r.Expect(a.Run(t.Context())).To(Succeed())
	change := func(edit func(*absenceState)) {
		file, err := openState[absenceState](a.Polling, a.rule())
		r.Expect(err).To(Succeed())
		defer file.close()
		edit(&file.State)
		r.Expect(file.save()).To(Succeed())
	}
	r.happened("paid", "one", 100)
	// As after a crash before the subscription's id was saved, and a restore of the hub.
	change(func(s *absenceState) { s.Subscription, s.Cursor = "", "999999" })
	r.Expect(a.Run(t.Context())).To(Succeed())
	r.Expect(r.alarms()).To(Equal([]string{"one"}))
	subs, err := r.operator.Subscriptions(t.Context())
	r.Expect(subs, err).To(HaveLen(1))

	change(func(s *absenceState) { s.Open = map[string]awaited{"two": {Subject: "two", Source: "shop", ID: "2"}} })
	r.Expect(r.operator.Unsubscribe(t.Context(), subs[0].ID)).To(Succeed())
	r.Expect(a.Run(t.Context())).To(MatchError(ContainSubstring("cannot know which ends it has missed")))
	r.Expect(r.alarms()).To(HaveLen(1))
	r.Expect(os.ReadFile(a.StateFile)).To(ContainSubstring(`"two"`))
}

func TestAnAbsenceExplainsMistakes(t *testing.T) {
	r := newRig(t)
	for want, spoil := range map[string]func(*Absence){
		"type of its own":        func(a *Absence) { a.Type = "paid" },
		"above 0":                func(a *Absence) { a.Within = 0 },
		"no event type":          func(a *Absence) { a.End = []string{"order.*"} },
		"needs a subscriber key": func(a *Absence) { a.Reader = a.Hub },
	} {
		a := r.absence()
		spoil(&a)
		r.Expect(a.Run(t.Context())).To(MatchError(ContainSubstring(want)))
	}
}
