// Package trials runs the suite against broken and odd-but-legal references, and judges what it made of each.
package trials

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// Outcome is what became of a fault or a legal variant.
type Outcome string

const (
	Caught   Outcome = "caught"
	Missed   Outcome = "missed"
	Accepted Outcome = "accepted"
	Rejected Outcome = "rejected"
	NotTried Outcome = "not_tried"
)

// Label is the outcome in capitals, for a table.
func (o Outcome) Label() string { return strings.ToUpper(strings.ReplaceAll(string(o), "_", " ")) }

// A Trial is what the suite made of one variant.
type Trial struct {
	Variant
	Outcome Outcome `json:"outcome"`
	// Reason says why the suite did not run.
	Reason   string   `json:"reason,omitempty"`
	CaughtBy []string `json:"caught_by,omitempty"`
	// Collateral lists the other requirements that the suite found broken.
	Collateral []string `json:"collateral,omitempty"`
	// Checks are those that did not pass and, where a fault was missed, those that should have caught it.
	Checks    []Check `json:"checks,omitempty"`
	DurationS float64 `json:"duration_s"`
}

// Check is the result of one check in a trial.
type Check struct {
	ID      string        `json:"id"`
	Status  report.Status `json:"status"`
	Message string        `json:"message,omitempty"`
}

func (c Check) String() string { return fmt.Sprintf("%s: %s\n%s", c.ID, c.Status, c.Message) }

// Settings say which checks a trial runs, and how.
type Settings struct {
	Profiles []spec.Profile
	// Full runs every check of the role, and not only those of the broken requirement.
	Full, Long bool
	// Parallel is how many variants are tried at once, or 0 for the default.
	Parallel int
	Slack    time.Duration
	// Wake is the path of that binary, if there is one.
	Wake string
}

func profileOf(v Variant) spec.Profile { return profileOfRequirement(v.Breaks) }

func profileOfRequirement(id string) spec.Profile {
	requirement, _ := spec.Embedded().Requirement(id)
	return requirement.Profile
}

// profilesOf returns those of the chosen profiles that bind a role.
func (s Settings) profilesOf(role string) []spec.Profile {
	return slices.DeleteFunc(slices.Clone(s.Profiles), func(p spec.Profile) bool { return roleOf(p) != role })
}

// FindWake returns no path and no error where none was given and none is found.
func FindWake(given string) (string, error) {
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("--wake: %w", err)
		}
		return path, nil
	}
	self, _ := os.Executable() // without it, PATH remains
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), "wake"), "wake"} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", nil
}

func (s Settings) try(ctx context.Context, v Variant) Trial {
	if profileOf(v) == spec.Durability && s.Wake == "" {
		const reason = "needs a hub that can be killed: give the wake binary with --wake"
		return Trial{Variant: v, Outcome: NotTried, Reason: reason}
	}
	result, err := s.run(ctx, v)
	switch {
	case ctx.Err() != nil:
		return Trial{Variant: v, Outcome: NotTried, Reason: "interrupted"}
	case err != nil && v.Breaks == "":
		return Trial{Variant: v, Outcome: Rejected, Reason: err.Error()}
	case err != nil:
		return Trial{Variant: v, Outcome: Missed, Reason: err.Error()}
	}
	t := judge(v, result)
	if t.Outcome == Missed && !s.Long && hasLongCheck(v.Breaks) {
		s.Long, s.Full = true, false
		collateral := t.Collateral
		t = s.try(ctx, v)
		t.Collateral = collateral
	}
	return t
}

func hasLongCheck(requirement string) bool {
	return slices.ContainsFunc(suite.Checks(), func(c suite.CheckInfo) bool {
		return c.Requirement == requirement && isLong(c)
	})
}

func isLong(c suite.CheckInfo) bool { return strings.Contains(c.Condition, "--long") }

func needsFill(c suite.CheckInfo) bool { return strings.Contains(c.Condition, "--fill") }

func broken(c report.Check) bool { return c.Status == report.Fail || c.Status == report.Warn }

func judge(v Variant, result *report.Report) Trial {
	t := Trial{Variant: v, DurationS: result.DurationS}
	own := func(c report.Check) bool { return slices.Contains(c.Requirements, v.Breaks) }
	for _, c := range result.Checks {
		if broken(c) && own(c) {
			t.CaughtBy = append(t.CaughtBy, c.ID)
		} else if broken(c) {
			t.Collateral = append(t.Collateral, c.Requirements...)
		}
	}
	slices.Sort(t.Collateral)
	t.Collateral = slices.Compact(t.Collateral)
	for _, c := range result.Checks {
		if c.Status != report.Pass && !c.NotApplicable || own(c) && len(t.CaughtBy) == 0 {
			t.Checks = append(t.Checks, Check{c.ID, c.Status, c.Message})
		}
	}
	switch {
	case len(t.CaughtBy) > 0:
		t.Outcome = Caught
	case v.Breaks != "":
		t.Outcome = Missed
	case len(t.Checks) > 0:
		t.Outcome = Rejected
	default:
		t.Outcome = Accepted
	}
	return t
}
