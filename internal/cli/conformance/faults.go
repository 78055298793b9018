package conformance

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

const faultsFormat = 1

type faultsJSON struct {
	Format   int            `json:"format"`
	Variants []trials.Trial `json:"variants"`
}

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
		settings trials.Settings
		profiles []string
		focus    string
		asJSON   bool
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&profiles, "profile", nil, "try only the faults, and run only the checks, of these `PROFILES`")
	flags.StringVar(&focus, "focus", "", "try only the variants whose <role>/<name>, or whose requirement's id, matches this `REGEX`")
	flags.BoolVar(&settings.Full, "full", false, "run every check of the role, list what else fails, and try the legal variants too")
	flags.BoolVar(&settings.Long, "long", false, "add the checks that take up to two minutes (default: only for a fault that the others miss)")
	flags.StringVar(&settings.Wake, "wake", "", "the wake `BINARY`, which durability faults need (default: beside this one, or on PATH)")
	flags.IntVar(&settings.Parallel, "parallel", 0, fmt.Sprintf("try up to `N` variants at once (default %d, or %d with --full)", trials.FocusedAtOnce, trials.FullAtOnce))
	flags.DurationVar(&settings.Slack, "slack", suite.DefaultSlack, "how long to wait for what has to happen eventually")
	flags.BoolVar(&asJSON, "json", false, "print JSON")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if settings.Slack <= 0 || flags.Changed("parallel") && settings.Parallel <= 0 {
			return errors.New("--parallel and --slack have to be above 0")
		}
		for _, name := range profiles {
			profile := spec.Profile(strings.TrimSpace(name))
			if !profile.Known() {
				return fmt.Errorf("there is no profile %q; the profiles are %v", name, spec.Profiles())
			}
			settings.Profiles = append(settings.Profiles, profile)
		}
		variants, err := settings.Choose(focus)
		if err != nil {
			return err
		}
		if settings.Wake, err = trials.FindWake(settings.Wake); err != nil {
			return err
		}
		screen := newTerminal(cmd.ErrOrStderr())
		tried := settings.TryAll(cmd.Context(), variants, screen.progress)
		screen.clearProgress()
		counts := map[trials.Outcome]int{}
		for _, t := range tried {
			counts[t.Outcome]++
		}
		if asJSON {
			err = printJSON(cmd.OutOrStdout(), faultsJSON{faultsFormat, tried})
		} else {
			err = printTrials(newTerminal(cmd.OutOrStdout()), tried, counts)
		}
		switch {
		case err != nil:
			return err
		case counts[trials.Missed]+counts[trials.Rejected] > 0:
			return failed
		case cmd.Context().Err() != nil || counts[trials.NotTried] == len(tried):
			return couldNotTest
		}
		return nil
	}
	return cmd
}

var outcomeColours = map[trials.Outcome]string{trials.Caught: green, trials.Accepted: green, trials.Missed: red, trials.Rejected: red, trials.NotTried: yellow}

func printTrials(screen *terminal, tried []trials.Trial, counts map[trials.Outcome]int) error {
	table := tabwriter.NewWriter(screen.out, 0, 0, 2, ' ', 0)
	for _, t := range tried {
		detail := strings.Join(t.CaughtBy, ", ") + inert(t.Reason)
		if len(t.Collateral) > 0 {
			detail += "; also fails " + strings.Join(t.Collateral, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", screen.paint(outcomeColours[t.Outcome], t.Outcome.Label()), t.ID(), t.Breaks, detail)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, t := range tried {
		if t.Outcome == trials.Missed || t.Outcome == trials.Rejected {
			fmt.Fprintf(screen.out, "\n%s %s: %s\n", screen.paint(red, t.Outcome.Label()), t.ID(), t.Summary)
			for _, c := range t.Checks {
				screen.text("", "| ", c.String())
			}
		}
	}
	var totals []string
	for _, o := range []trials.Outcome{trials.Caught, trials.Missed, trials.Accepted, trials.Rejected, trials.NotTried} {
		if counts[o] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", counts[o], strings.ToLower(o.Label())))
		}
	}
	_, err := fmt.Fprintf(screen.out, "\n%s\n", strings.Join(totals, ", "))
	return err
}
