package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/links"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

const (
	faultsFormat = 1
	// A focused trial is a few checks that mostly sleep; a full one is hundreds.
	focusedTrialsAtOnce = 32
	fullTrialsAtOnce    = 4
	// Starting workers is most of a trial's cost, so each has few.
	checksAtOnceInFocus = 2
	checksAtOnceInFull  = 16
)

func newFaultsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "faults",
		Short: "Show that the checks catch every broken reference, and accept every odd but legal one",
		Long: `Run the suite against broken versions of the reference hub and targets, and print which check caught which.
A fault is caught only where a check of the very requirement that it breaks fails, or for a SHOULD warns.

Exit status:
  0  every fault that was tried was caught, and no legal variant was rejected
  1  a fault was missed, or a legal variant rejected
  2  bad flags, or nothing could be tried`,
		Example: "  conformance faults --profile core\n  conformance faults --full --focus opaque-cursors",
		Args:    cobra.NoArgs,
	}
	var (
		settings trialSettings
		profiles []string
		focus    string
		parallel int
		asJSON   bool
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&profiles, "profile", nil, "try only the faults, and run only the checks, of these `PROFILES`")
	flags.StringVar(&focus, "focus", "", "try only the variants whose <role>/<name>, or whose requirement's id, matches this `REGEX`")
	flags.BoolVar(&settings.full, "full", false, "run every check of the role, list what else fails, and try the legal variants too")
	flags.BoolVar(&settings.long, "long", false, "add the checks that take up to two minutes (default: only for a fault that the others miss)")
	flags.StringVar(&settings.wake, "wake", "", "the wake `BINARY`, which durability faults need (default: beside this one, or on PATH)")
	flags.IntVar(&parallel, "parallel", 0, fmt.Sprintf("try up to `N` variants at once (default %d, or %d with --full)", focusedTrialsAtOnce, fullTrialsAtOnce))
	flags.DurationVar(&settings.slack, "slack", suite.DefaultSlack, "how long to wait for what has to happen eventually")
	flags.BoolVar(&asJSON, "json", false, "print JSON")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case settings.slack <= 0 || flags.Changed("parallel") && parallel <= 0:
			return errors.New("--parallel and --slack have to be above 0")
		case parallel == 0 && settings.full:
			parallel = fullTrialsAtOnce
		case parallel == 0:
			parallel = focusedTrialsAtOnce
		}
		for _, name := range profiles {
			profile := spec.Profile(strings.TrimSpace(name))
			if !profile.Known() {
				return fmt.Errorf("there is no profile %q; the profiles are %v", name, spec.Profiles())
			}
			settings.profiles = append(settings.profiles, profile)
		}
		variants, err := settings.choose(focus)
		if err != nil {
			return err
		}
		if settings.wake, err = findWake(settings.wake); err != nil {
			return err
		}
		screen := newTerminal(cmd.ErrOrStderr())
		trials := settings.tryAll(cmd.Context(), variants, parallel, screen.progress)
		screen.clearProgress()
		if asJSON {
			err = printTrialsAsJSON(cmd.OutOrStdout(), trials)
		} else {
			err = printTrials(newTerminal(cmd.OutOrStdout()), trials)
		}
		switch counts := countOutcomes(trials); {
		case err != nil:
			return err
		case counts[missed]+counts[rejected] > 0:
			return failed
		case cmd.Context().Err() != nil || counts[notTried] == len(trials):
			return couldNotTest
		}
		return nil
	}
	return cmd
}

func (s trialSettings) choose(focus string) ([]links.Variant, error) {
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	chosen := slices.DeleteFunc(links.Variants(), func(v links.Variant) bool {
		if v.Breaks == "" {
			return !s.full || !pattern.MatchString(v.ID()) || len(s.profiles) > 0 && len(s.profilesOf(v.Role)) == 0
		}
		return !pattern.MatchString(v.ID()) && !pattern.MatchString(v.Breaks) || len(s.profiles) > 0 && !slices.Contains(s.profiles, profileOf(v))
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no variant of those profiles matches --focus %q; the legal ones need --full", focus)
	}
	return chosen, nil
}

func (s trialSettings) tryAll(ctx context.Context, variants []links.Variant, parallel int, progress func(done, total int, id string)) []trial {
	trials := make([]trial, len(variants))
	var running errgroup.Group
	running.SetLimit(parallel)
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
	_ = running.Wait() // a trial holds its own trouble
	return trials
}

func countOutcomes(trials []trial) map[outcome]int {
	counts := map[outcome]int{}
	for _, t := range trials {
		counts[t.Outcome]++
	}
	return counts
}

func printTrialsAsJSON(out io.Writer, trials []trial) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Format   int     `json:"format"`
		Variants []trial `json:"variants"`
	}{faultsFormat, trials})
}

var outcomeColours = map[outcome]string{caught: green, accepted: green, missed: red, rejected: red, notTried: yellow}

func printTrials(screen *terminal, trials []trial) error {
	table := tabwriter.NewWriter(screen.out, 0, 0, 2, ' ', 0)
	for _, t := range trials {
		detail := strings.Join(t.CaughtBy, ", ") + inert(t.Reason)
		if len(t.Collateral) > 0 {
			detail += "; also fails " + strings.Join(t.Collateral, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", screen.paint(outcomeColours[t.Outcome], t.Outcome.label()), t.ID(), t.Breaks, detail)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, t := range trials {
		if t.Outcome == missed || t.Outcome == rejected {
			fmt.Fprintf(screen.out, "\n%s %s: %s\n", screen.paint(red, t.Outcome.label()), t.ID(), t.Summary)
			for _, c := range t.Checks {
				screen.text("", "| ", c.String())
			}
		}
	}
	var totals []string
	counts := countOutcomes(trials)
	for _, o := range []outcome{caught, missed, accepted, rejected, notTried} {
		if counts[o] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", counts[o], strings.ToLower(o.label())))
		}
	}
	_, err := fmt.Fprintf(screen.out, "\n%s\n", strings.Join(totals, ", "))
	return err
}
