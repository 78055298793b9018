package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/focus"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// listedCheck is a check with what its requirement gives it.
type listedCheck struct {
	suite.CheckInfo
	Level   spec.Level   `json:"level"`
	Profile spec.Profile `json:"profile"`
	Since   string       `json:"since"`
}

func listCommand() *cobra.Command {
	var profiles []string
	var pattern, version string
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Args: cobra.NoArgs}
	cmd.Flags().StringSliceVar(&profiles, "profile", nil, "list only these `PROFILES`")
	cmd.Flags().Var(focus.Flag{Pattern: &pattern}, "focus",
		"list only the checks whose id, or whose requirement's id, matches this `REGEX`; may be repeated")
	cmd.Flags().StringVar(&version, "spec-version", "", "list only the checks of this `VERSION` (default: the newest)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		checks, err := listChecks(profiles, pattern, cmp.Or(version, spec.Embedded().Version))
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(cmd.OutOrStdout(), checks)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		for _, c := range checks {
			c.Title += sinceNote(c.Since)
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.ID, c.Profile, c.Level, c.Requirement, c.Title)
		}
		return table.Flush()
	}
	return cmd
}

// sinceNote ends a line. It leaves those of the first version as scripts know them.
func sinceNote(version string) string {
	if version == spec.FirstVersion {
		return ""
	}
	return " (since " + version + ")"
}

func listChecks(profiles []string, pattern, version string) ([]listedCheck, error) {
	matches, err := focus.Compile(pattern)
	if err != nil {
		return nil, err
	}
	for _, name := range profiles {
		if !spec.Profile(name).Known() {
			return nil, fmt.Errorf("there is no profile %q; the profiles are %v", name, spec.Profiles())
		}
	}
	if known := spec.Embedded().Versions(); !slices.Contains(known, version) {
		return nil, fmt.Errorf("--spec-version is %q; use one of %s", version, strings.Join(known, ", "))
	}
	standard := spec.Embedded().At(version)
	var checks []listedCheck
	for _, c := range suite.Checks() {
		requirement, inVersion := standard.Requirement(c.Requirement)
		inProfiles := len(profiles) == 0 || slices.Contains(profiles, string(requirement.Profile))
		if inVersion && inProfiles && matches(c.ID, c.Requirement) {
			checks = append(checks, listedCheck{c, requirement.Level, requirement.Profile, requirement.Version()})
		}
	}
	if len(checks) == 0 {
		return nil, fmt.Errorf("no check of those profiles in version %s matches --focus %q", version, pattern)
	}
	return checks, nil
}

func explainCommand() *cobra.Command {
	return &cobra.Command{Use: "explain ID", Args: cobra.ExactArgs(1), RunE: explain}
}

func explain(cmd *cobra.Command, args []string) error {
	out, id := cmd.OutOrStdout(), args[0]
	checks := suite.Checks()
	if i := slices.IndexFunc(checks, func(c suite.CheckInfo) bool { return c.ID == id }); i >= 0 {
		id = checks[i].Requirement
	}
	requirement, ok := spec.Embedded().Requirement(id)
	if !ok {
		return unknownID(id, checks)
	}
	fmt.Fprintf(out, "%s (%s, %s), spec/%s line %d%s\n\n%s\n\n", id, requirement.Level, requirement.Profile,
		spec.ProseFile, requirement.Line, sinceNote(requirement.Version()), display.Wrap(requirement.Text, 100))
	if requirement.Untestable != "" {
		fmt.Fprintln(out, "Not testable:", requirement.Untestable)
		return nil
	}
	fmt.Fprintln(out, "Checks:")
	for _, c := range checks {
		if c.Requirement == id {
			fmt.Fprintf(out, "  %s: %s\n", c.ID, c.Title)
			if c.Condition != "" {
				fmt.Fprintf(out, "    applies only where %s\n", c.Condition)
			}
		}
	}
	return nil
}

func unknownID(id string, checks []suite.CheckInfo) error {
	var near []string
	for _, c := range checks {
		for _, known := range []string{c.Requirement, c.ID} {
			if strings.Contains(known, id) && !slices.Contains(near, known) && len(near) < 6 {
				near = append(near, known)
			}
		}
	}
	if len(near) > 0 {
		return fmt.Errorf("no check or requirement has the id %q; did you mean %s?", id, strings.Join(near, ", "))
	}
	return fmt.Errorf("no check or requirement has the id %q; `conformance list` shows them", id)
}
