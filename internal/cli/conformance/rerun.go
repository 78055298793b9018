package conformance

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// seenIn ends the message of a failure that came to light in another check.
var seenIn = regexp.MustCompile(`\nseen in (\S+)$`)

// narrowToRerun focuses a run on what did not pass in a report, with that report's version, seed and its care for the hub.
func narrowToRerun(config *suite.Config, path string, flags *pflag.FlagSet) error {
	file, err := publish.Open(path)
	if err != nil {
		return err
	}
	earlier := file.Report
	var ids []string
	for _, c := range earlier.Checks {
		if c.Status != report.Pass && !c.NotApplicable {
			ids = append(ids, regexp.QuoteMeta(c.ID))
		}
		if other := seenIn.FindStringSubmatch(c.Message); other != nil {
			ids = append(ids, regexp.QuoteMeta(other[1]))
		}
	}
	if len(ids) == 0 {
		return fmt.Errorf("every check in %s passed, so there is nothing to run", path)
	}
	config.Focus = "^(" + strings.Join(ids, "|") + ")$"
	config.Seed = cmp.Or(config.Seed, earlier.Settings.Seed)
	config.SpecVersion = cmp.Or(config.SpecVersion, earlier.Spec.Version)
	config.Long = config.Long || earlier.Settings.Long
	config.Rate = cmp.Or(config.Rate, earlier.Settings.Rate)
	if !flags.Changed("shared") {
		config.Shared = earlier.Settings.Shared
	}
	// Without it, a check that failed on those filters would now pass.
	if !flags.Changed("hostile") && !config.Shared {
		config.Hostile = earlier.Settings.Hostile
	}
	if mib := earlier.Settings.FillMiB; mib > 0 && !flags.Changed("fill") && !config.Shared {
		return flags.Set("fill", strconv.Itoa(mib)) // so that the command in the new report has it too
	}
	return nil
}
