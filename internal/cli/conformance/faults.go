package conformance

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/internal/focus"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

const faultsFormat = 1

type faultsJSON struct {
	Format   int            `json:"format"`
	Variants []trials.Trial `json:"variants"`
}

func faultsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "faults", Args: cobra.NoArgs}
	var (
		settings trials.Settings
		profiles []string
		pattern  string
		asJSON   bool
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&profiles, "profile", nil, "try only the faults, and run only the checks, of these `PROFILES`")
	flags.Var(focus.Flag{Pattern: &pattern}, "focus",
		"try only the variants whose <role>/<name>, or whose requirement's id, matches this `REGEX`; may be repeated")
	flags.BoolVar(&settings.Full, "full", false,
		"run every check of the role, list what else fails, and try the legal variants too")
	flags.BoolVar(&settings.Long, "long", false,
		"add the checks that take up to two minutes (default: only for a fault that the others miss)")
	flags.StringVar(&settings.Wake, "wake", "",
		"the wake `BINARY`, which durability faults need (default: beside this one, or on PATH)")
	flags.IntVar(&settings.Parallel, "parallel", 0,
		fmt.Sprintf("try up to `N` variants at once (default %d, or %d with --full)",
			trials.FocusedAtOnce, trials.FullAtOnce))
	flags.DurationVar(&settings.Slack, "slack", suite.DefaultSlack,
		"how long to wait for what has to happen eventually")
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
		variants, err := settings.Choose(pattern)
		if err != nil {
			return err
		}
		if settings.Wake, err = trials.FindWake(settings.Wake); err != nil {
			return err
		}
		screen := display.NewTerminal(cmd.ErrOrStderr())
		tried := settings.TryAll(cmd.Context(), variants, screen.Progress)
		screen.ClearProgress()
		counts := map[trials.Outcome]int{}
		for _, t := range tried {
			counts[t.Outcome]++
		}
		if asJSON {
			err = printJSON(cmd.OutOrStdout(), faultsJSON{faultsFormat, tried})
		} else {
			err = display.NewTerminal(cmd.OutOrStdout()).Trials(tried, counts)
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
