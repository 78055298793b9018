package trials

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

const (
	// FocusedAtOnce and FullAtOnce are the defaults of Settings.Parallel.
	// A focused trial is a few checks that mostly sleep; a full one is hundreds.
	FocusedAtOnce = 32
	FullAtOnce    = 4
	// Starting workers is most of a trial's cost, so each has few.
	checksAtOnceInFocus = 2
	checksAtOnceInFull  = 16
)

// Choose returns the variants of the chosen profiles whose id, or whose requirement's id, matches the focus.
func (s Settings) Choose(focus string) ([]Variant, error) {
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	anyProfile := len(s.Profiles) == 0
	wanted := func(v Variant) bool {
		if v.Breaks == "" {
			return s.Full && pattern.MatchString(v.ID()) && (anyProfile || len(s.profilesOf(v.Role)) > 0)
		}
		inFocus := pattern.MatchString(v.ID()) || pattern.MatchString(v.Breaks)
		return inFocus && (anyProfile || slices.Contains(s.Profiles, profileOf(v)))
	}
	chosen := slices.DeleteFunc(Variants(), func(v Variant) bool { return !wanted(v) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no variant of those profiles matches --focus %q; the legal ones need --full", focus)
	}
	return chosen, nil
}

// TryAll returns a trial for each variant, in their order.
func (s Settings) TryAll(ctx context.Context, variants []Variant, progress func(done, total int, id string)) []Trial {
	var running errgroup.Group
	running.SetLimit(cmp.Or(s.Parallel, FocusedAtOnce))
	if s.Full {
		running.SetLimit(cmp.Or(s.Parallel, FullAtOnce))
	}
	trials := make([]Trial, len(variants))
	var mu sync.Mutex
	done := 0
	for i, v := range variants {
		running.Go(func() error {
			trials[i] = s.try(ctx, v)
			mu.Lock()
			defer mu.Unlock()
			done++
			progress(done, len(variants), v.ID())
			return nil
		})
	}
	_ = running.Wait() // a trial's error is in its Reason
	return trials
}

func (s Settings) run(ctx context.Context, v Variant) (*report.Report, error) {
	config := suite.Config{Profiles: s.profilesOf(v.Role), Slack: s.Slack, Long: s.Long, Parallel: checksAtOnceInFull}
	config.Hostile = true
	catching := stored().checksOf(v)
	if slices.ContainsFunc(catching, needsFill) {
		config.FillMiB = fillMiB
	}
	if !s.Full {
		config.Parallel = checksAtOnceInFocus
		config.Profiles = []spec.Profile{profileOf(v)}
		config.Focus = exactly(v.Breaks)
		config.FailFast = true
		// Some faults show only in a check of another requirement, which then blames theirs.
		for _, check := range catching {
			config.Focus += "|" + exactly(check.ID)
			if profile := profileOfRequirement(check.Requirement); !slices.Contains(config.Profiles, profile) {
				config.Profiles = append(config.Profiles, profile)
			}
		}
	}
	return s.runAgainst(ctx, config, v)
}

// fillMiB is more than the faults of a full hub have room for.
const fillMiB = 128

func (s Settings) runAgainst(ctx context.Context, config suite.Config, v Variant) (*report.Report, error) {
	switch role := spec.Profile(v.Role); {
	case role.Target():
		commands, err := references.Targets(v.Name)
		if err != nil {
			return nil, err
		}
		config.Targets = map[spec.Profile]string{role: commands[role]}
		config.SpecVersion = spec.Embedded().Version // a target alone would be held to the oldest
		return suite.Run(ctx, config)
	case profileOf(v) == spec.Durability:
		return runAgainstProcess(ctx, config, s.Wake, v.Name)
	}
	return runAgainstVariants(ctx, config, v.Name)
}

// runAgainstVariants tests a hub in this process that has all the named variants at once.
func runAgainstVariants(ctx context.Context, config suite.Config, names ...string) (*report.Report, error) {
	url, token, stop, err := references.StartHub(names...)
	if err != nil {
		return nil, err
	}
	defer stop()
	config.Hub = suite.Hub{URL: url, Token: token}
	if config.SoakFile != "" {
		if err := suite.StartSoak(ctx, config.Hub, config.SoakFile); err != nil {
			return nil, err
		}
	}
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
	start := textsafe.ShellCommand("exec", wake, "hub", "--listen", "127.0.0.1:0", "--db", filepath.Join(dir, "hub.db"),
		"--test-clock", "--allow-private-targets", "--fault", name)
	config.Start = `WAKE_OPERATOR_TOKEN="$(cat ` + textsafe.ShellWord(tokenFile) + `)" ` + start
	return suite.Run(ctx, config)
}
