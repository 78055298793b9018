package modelrig

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// This file follows the history profile: the entries, the outcomes, and what is shown of a held wake.

var (
	historyProbe  = probe{"what is its history", (*Subject).probeHistory}
	historyProbes = []probe{{"what does it show", (*Subject).probeShown}, historyProbe,
		{"can its wakes have outcomes", (*Subject).probeOutcomes}}
)

// A witness has what the model leaves out of an entry.
type witness struct {
	// by lists who may be named as its cause.
	by []string
	// cursor is the one after the change, which may lie past the last event that was acked.
	cursor Cursor
}

const byHub = "hub"

// nameOf is how the history and the dead letters name the holder of a token.
func (s *Subject) nameOf(token string) string {
	switch {
	case !s.Hub.HasCapabilities():
		return "anonymous"
	case token == s.Sub.Token:
		return "subscription"
	case token == s.owner.Token:
		return s.owner.ID
	}
	return "operator"
}

// sign notes who has caused the model's newest entries.
func (s *Subject) sign(by string) {
	for _, entry := range s.Model.History[len(s.witnesses):] {
		w := witness{List(by), s.cursor}
		if by != byHub && (entry.Kind == "wake" || entry.Kind == "park" && entry.Reason != model.Paused) {
			w.by = append(w.by, byHub)
		}
		s.witnesses = append(s.witnesses, w)
	}
}

// Outcome names a wake.
func (s *Subject) Outcome(wake int, status string) {
	s.Expect(s.Worker().TryOutcome(s.WakeID(wake), Object{"status": status, "cost_usd": 1}), s.Model.Outcome(wake))
}

// A line is an entry, or what the model expects of one.
type line struct {
	kind, text string
	by         []string
	withMove   bool
}

func lineOf(e HistoryEntry) line {
	details := map[string]string{
		"wake": fmt.Sprintf(" %s, with %v pending", e.Wake, e.Pending), "outcome": " of " + e.Wake,
		"ack": fmt.Sprintf(" from %s to %s", e.From, e.To), "skip": fmt.Sprintf(" from %s to %s", e.From, e.To),
		"park": " as " + e.Reason,
	}
	return line{kind: e.Kind, text: e.Kind + details[e.Kind], by: List(e.By)}
}

func (s *Subject) expectedLines() (lines []line) {
	cursor := s.Sub.Initial
	for i, entry := range s.Model.History {
		w := s.witnesses[i]
		e := HistoryEntry{Kind: entry.Kind, Pending: float64(entry.Pending), Reason: entry.Reason, From: cursor, To: w.cursor}
		if entry.Wake > 0 && entry.Wake <= len(s.wakes) { // it is not, once the model is unsure of pushes
			e.Wake = s.WakeID(entry.Wake)
		}
		l := lineOf(e)
		l.by, l.withMove, cursor = w.by, entry.WithMove, w.cursor
		lines = append(lines, l)
	}
	return lines
}

func (s *Subject) probeHistory() {
	if !s.Has(spec.History) {
		return
	}
	entries := s.Agent().History()
	want, got := s.expectedLines(), Map(entries, lineOf)
	if s.Model.Push.Unsure {
		ofPushes := func(l line) bool { return l.kind == "wake" || strings.HasSuffix(l.kind, "park") }
		want, got = slices.DeleteFunc(want, ofPushes), slices.DeleteFunc(got, ofPushes)
	}
	for i := 1; i < min(len(want), len(got)); i++ {
		if want[i].withMove && got[i-1].kind == "unpark" {
			got[i-1], got[i] = got[i], got[i-1]
		}
	}
	if texts(want, "") != texts(got, "") {
		s.Hub.Breaks(s.ruleBroken(want, got), "the history, oldest first", texts(want, ""), texts(got, ""))
	}
	for i, l := range want {
		if s.Hub.Keys == nil { // the id of a key that the run was given is not known
			s.Hub.Under("history-by").Expect(got[i].by[0]).To(BeElementOf(l.by), "the by of the entry %q", l.text)
		}
	}
	for i, earlier := range s.entries[:min(len(s.entries), len(entries))] {
		s.Hub.Under("history-kept").Expect(entries[i].At).To(BeTemporally("==", earlier.At),
			"the at of the entry %q, against what it was", lineOf(earlier).text)
	}
	s.entries = entries
}

// probeOutcomes tries the oldest wake, which has outlasted the most, and the newest.
func (s *Subject) probeOutcomes() {
	if len(s.wakes) > 0 && !s.Model.Push.Unsure {
		s.Outcome(1, "failed")
		s.Outcome(len(s.wakes), "done")
		s.probeHistory()
	}
}

// texts shows the lines of one kind, or of all.
func texts(lines []line, kind string) string {
	var all []string
	for _, l := range lines {
		if kind == "" || l.kind == kind {
			all = append(all, l.text)
		}
	}
	return "[" + strings.Join(all, "; ") + "]"
}

// ruleBroken names the rule of the first kind whose entries differ by themselves. If none does, the order is wrong.
func (s *Subject) ruleBroken(want, got []line) string {
	sorted := func(lines []line) []line {
		return slices.SortedFunc(slices.Values(lines), func(a, b line) int { return strings.Compare(a.text, b.text) })
	}
	for kind, rule := range SortedMembers(RuleOfKind) {
		if texts(sorted(want), kind) == texts(sorted(got), kind) {
			continue
		}
		if len(got) > len(want) && s.trial.operation.ChangesNothing {
			return "history-no-change"
		}
		return rule
	}
	return "history-listed"
}

// compareHeld holds what a subscription shows of its held wake against the model.
func (s *Subject) compareHeld(held *client.Held, differs func(requirement, member string, expected, actual any)) {
	m := &s.Model
	if m.Parked != "" || m.Push.Failed != 0 || m.Push.Unsure || m.MayBeHeld() {
		return
	}
	by, until := m.HeldUntil()
	switch {
	case len(by) == 0 && held != nil:
		differs("held-only-then", "held", "none", "held by "+held.By)
	case len(by) == 0:
	case held == nil:
		differs("held-shown", "held", "held by "+strings.Join(by, " or "), "none")
	case !slices.Contains(by, held.By):
		differs("held-shown", "held.by", strings.Join(by, " or "), held.By)
	default:
		// A step of the model takes no time, and at the hub it came at some moment since the stage was set.
		const rounding = 3 * time.Second
		earliest := s.stage.epoch.Add(until - rounding)
		latest := s.stage.epoch.Add(until + rounding + time.Since(s.stage.began))
		if held.Until.Before(earliest) || held.Until.After(latest) {
			span := earliest.Format(time.RFC3339) + " to " + latest.Format(time.RFC3339)
			differs("held-shown", "held.until", span, held.Until.Format(time.RFC3339))
		}
	}
}
