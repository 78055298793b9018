package wake

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

// A step is a line of a subscription's story. A wake has its outcome, and an ack names the wake during which it came.
type step struct {
	client.Entry
	// EndedAt is when a wake's outcome was reported.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Acks counts those in a row, by one caller and in one wake, that the step stands for.
	Acks int `json:"acks,omitempty"`
}

func showHistory(s session) error {
	if err := s.require("history", "`wake sub history`"); err != nil {
		return err
	}
	entries, err := s.History(s.cmd.Context(), s.args[0])
	if err != nil {
		return err
	}
	steps := storyOf(entries)
	rows := [][]string{{"TIME", "WHAT", "BY", "OUTCOME", "COST", "DETAILS"}}
	for _, step := range steps {
		rows = append(rows, step.row())
	}
	return s.print(steps, rows...)
}

// storyOf turns a hub's entries, which come newest first, into steps from the oldest on.
func storyOf(entries []client.Entry) []step {
	steps := []step{}
	stepOfWake := map[string]int{}
	var running string
	for _, entry := range slices.Backward(entries) {
		switch entry.Kind {
		case "wake":
			running, stepOfWake[entry.Wake] = entry.Wake, len(steps)
		case "outcome":
			if entry.Wake == running {
				running = ""
			}
			if i, kept := stepOfWake[entry.Wake]; kept {
				steps[i].Outcome, steps[i].EndedAt = entry.Outcome, entry.At
				continue
			}
		case "ack":
			entry.Wake = running
			steps = appendAck(steps, entry)
			continue
		case "park":
			if entry.Reason == "no_progress" { // which a hub decides only between runs
				running = ""
			}
		case "skip", "unpark", "patch", "rotate", "resolve":
		default: // a hub's own kind
			continue
		}
		steps = append(steps, step{Entry: entry})
	}
	return steps
}

func appendAck(steps []step, ack client.Entry) []step {
	if len(steps) > 0 && ack.Wake != "" {
		if last := &steps[len(steps)-1]; last.Kind == "ack" && last.By == ack.By && last.Wake == ack.Wake {
			last.At, last.To = ack.At, ack.To
			last.Acks++
			return steps
		}
	}
	return append(steps, step{Entry: ack, Acks: 1})
}

func (s step) row() []string {
	what, result, cost := s.Kind, s.Status, ""
	if s.Kind == "ack" && s.Wake != "" {
		what = "  ack"
	}
	if s.Kind == "wake" {
		result = cmp.Or(result, "not reported")
	}
	if !s.EndedAt.IsZero() {
		result += " after " + max(s.EndedAt.Sub(s.At), 0).Round(100*time.Millisecond).String()
	}
	if s.CostUSD != nil {
		cost = "$" + strconv.FormatFloat(*s.CostUSD, 'f', 4, 64)
	}
	return []string{s.At.Format(time.RFC3339), what, s.By, result, cost, s.details()}
}

func (s step) details() string {
	switch s.Kind {
	case "wake":
		if s.Note == "" {
			return countText(s.Pending) + " pending"
		}
		return countText(s.Pending) + " pending; " + s.Note
	case "ack":
		if s.Acks > 1 {
			return fmt.Sprintf("cursor %s to %s, in %d acks", s.From, s.To, s.Acks)
		}
		return fmt.Sprintf("cursor %s to %s", s.From, s.To)
	case "skip":
		return fmt.Sprintf("cursor %s to %s, whose event became a dead letter", s.From, s.To)
	case "park":
		return s.Reason
	case "unpark":
		return "active again"
	case "patch":
		return "changed the limits or the delivery"
	case "rotate":
		return "replaced the token"
	case "resolve":
		return "took a dead letter off the list"
	}
	return s.Note
}

// heldText says which limit holds a wake back, or that the hub cannot tell.
func (s session) heldText(sub client.Subscription) string {
	if held := sub.Held; held.By != "" && sub.Parked == nil {
		return fmt.Sprintf("by the %s, until %s", strings.ReplaceAll(held.By, "_", " "), held.Until.Format(time.RFC3339))
	}
	if s.asJSON || sub.Pending == 0 || sub.State != "active" {
		return ""
	}
	if offered, err := s.Offers(s.cmd.Context(), "history"); err == nil && !offered {
		return "unknown: this hub lacks the history profile"
	}
	return ""
}
