package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/links"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

type outcome string

const (
	caught   outcome = "caught"
	missed   outcome = "missed"
	accepted outcome = "accepted"
	rejected outcome = "rejected"
	notTried outcome = "not_tried"
)

func (o outcome) label() string { return strings.ToUpper(strings.ReplaceAll(string(o), "_", " ")) }

// A trial is what the suite made of one variant.
type trial struct {
	links.Variant
	Outcome outcome `json:"outcome"`
	// Reason says why the suite did not run.
	Reason   string   `json:"reason,omitempty"`
	CaughtBy []string `json:"caught_by,omitempty"`
	// Collateral lists the other requirements that the suite found broken.
	Collateral []string `json:"collateral,omitempty"`
	// Checks are those that did not pass and, where a fault was missed, those that should have caught it.
	Checks    []trialCheck `json:"checks,omitempty"`
	DurationS float64      `json:"duration_s"`
}

type trialCheck struct {
	ID      string        `json:"id"`
	Status  report.Status `json:"status"`
	Message string        `json:"message,omitempty"`
}

func (c trialCheck) String() string { return fmt.Sprintf("%s: %s\n%s", c.ID, c.Status, c.Message) }

type trialSettings struct {
	profiles   []spec.Profile
	full, long bool
	slack      time.Duration
	// wake is the path of that binary, if there is one.
	wake string
}

func profileOf(v links.Variant) spec.Profile {
	requirement, _ := spec.Embedded().Requirement(v.Breaks)
	return requirement.Profile
}

// profilesOf returns those of the chosen profiles that bind a role.
func (s trialSettings) profilesOf(role string) []spec.Profile {
	return slices.DeleteFunc(slices.Clone(s.profiles), func(p spec.Profile) bool {
		return string(p) != role && (p.Target() || role != links.HubRole)
	})
}

// findWake returns no path and no error where none was given and none is found.
func findWake(given string) (string, error) {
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

func (s trialSettings) try(ctx context.Context, v links.Variant) trial {
	if profileOf(v) == spec.Durability && s.wake == "" {
		return trial{Variant: v, Outcome: notTried, Reason: "needs a hub that can be killed: give the wake binary with --wake"}
	}
	result, err := s.run(ctx, v)
	switch {
	case ctx.Err() != nil:
		return trial{Variant: v, Outcome: notTried, Reason: "interrupted"}
	case err != nil && v.Breaks == "":
		return trial{Variant: v, Outcome: rejected, Reason: err.Error()}
	case err != nil:
		return trial{Variant: v, Outcome: missed, Reason: err.Error()}
	}
	t := judge(v, result)
	if t.Outcome == missed && !s.long && hasLongCheck(v.Breaks) {
		s.long, s.full = true, false
		collateral := t.Collateral
		t = s.try(ctx, v)
		t.Collateral = collateral
	}
	return t
}

func hasLongCheck(requirement string) bool {
	return slices.ContainsFunc(suite.Checks(), func(c suite.CheckInfo) bool {
		return c.Requirement == requirement && strings.Contains(c.Condition, "--long")
	})
}

func (s trialSettings) run(ctx context.Context, v links.Variant) (*report.Report, error) {
	config := suite.Config{Profiles: s.profilesOf(v.Role), Slack: s.slack, Long: s.long, Parallel: checksAtOnceInFull}
	if !s.full {
		config.Parallel = checksAtOnceInFocus
		config.Profiles, config.Focus, config.FailFast = []spec.Profile{profileOf(v)}, "^"+regexp.QuoteMeta(v.Breaks)+"$", true
	}
	switch {
	case v.Role != links.HubRole:
		command, err := referenceTarget(spec.Profile(v.Role), v.Name)
		if err != nil {
			return nil, err
		}
		config.Targets = map[spec.Profile]string{spec.Profile(v.Role): command}
		return suite.Run(ctx, config)
	case profileOf(v) == spec.Durability:
		return runAgainstProcess(ctx, config, s.wake, v.Name)
	}
	return runAgainstVariants(ctx, config, v.Name)
}

// runAgainstVariants tests a hub in this process that has all the named variants at once.
func runAgainstVariants(ctx context.Context, config suite.Config, names ...string) (*report.Report, error) {
	token := rand.Text()
	variant, err := faults.New(hub.Config{OperatorToken: token, TestClock: true, AllowPrivateTargets: true}, names...)
	if err != nil {
		return nil, err
	}
	defer variant.Close()
	url, stop, err := serve(variant)
	if err != nil {
		return nil, err
	}
	defer stop()
	config.Hub = suite.Hub{URL: url + variant.Path(), Token: token}
	// This process cannot be killed.
	if len(config.Profiles) > 1 {
		config.Profiles = slices.DeleteFunc(config.Profiles, func(p spec.Profile) bool { return p == spec.Durability })
	}
	return suite.Run(ctx, config)
}

func runAgainstProcess(ctx context.Context, config suite.Config, wake, name string) (*report.Report, error) {
	dir, err := os.MkdirTemp("", "wakespec-fault-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	config.Hub.Token = rand.Text()
	tokenFile := filepath.Join(dir, "token") // a command line is there for every user to read
	if err := os.WriteFile(tokenFile, []byte(config.Hub.Token), 0o600); err != nil {
		return nil, err
	}
	config.Start = `WAKE_OPERATOR_TOKEN="$(cat ` + textsafe.ShellWord(tokenFile) + `)" ` + textsafe.ShellCommand("exec", wake, "hub",
		"--listen", "127.0.0.1:0", "--db", filepath.Join(dir, "hub.db"), "--test-clock", "--allow-private-targets", "--fault", name)
	return suite.Run(ctx, config)
}

func judge(v links.Variant, result *report.Report) trial {
	t := trial{Variant: v, DurationS: result.DurationS}
	broken := func(c report.Check) bool { return c.Status == report.Fail || c.Status == report.Warn }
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
			t.Checks = append(t.Checks, trialCheck{c.ID, c.Status, c.Message})
		}
	}
	switch {
	case len(t.CaughtBy) > 0:
		t.Outcome = caught
	case v.Breaks != "":
		t.Outcome = missed
	case len(t.Checks) > 0:
		t.Outcome = rejected
	default:
		t.Outcome = accepted
	}
	return t
}
