package explore_test

import (
	"flag"
	"regexp"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/explore"
)

var (
	surveyBudget = flag.Duration("survey", 0, "explore every variant of the hub for this long, and count the faults that are found")
	surveyFocus  = flag.String("survey-focus", "", "survey only the variants whose name matches")
	surveyClock  = flag.Bool("survey-clock", false, "move the test clock in the survey")
)

// go test ./suite/explore -run Survey -v -survey 1.5s
func TestSurvey(t *testing.T) {
	if *surveyBudget == 0 {
		t.Skip("takes minutes; give -survey 1.5s")
	}
	found, total, legal := map[spec.Profile]int{}, map[spec.Profile]int{}, 0
	for _, v := range faults.All() {
		if !regexp.MustCompile(*surveyFocus).MatchString(v.Name) {
			continue
		}
		t.Run(v.Name, func(t *testing.T) {
			config := explore.Config{Hub: serve(t, v.Name), Seed: 1, Duration: *surveyBudget, Shrink: -1, TestClock: *surveyClock}
			if v.Breaks == "" {
				config.Shrink = 10 * time.Second
				legal++
				expectNothing(t, config)
				return
			}
			config.Slack = 3 * time.Second
			requirement, _ := spec.Embedded().Requirement(v.Breaks)
			total[requirement.Profile]++
			switch result, err := explore.Run(t.Context(), config); {
			case err != nil:
				t.Logf("missed %s: could not test: %v", v.Breaks, err)
			case result.Finding == nil:
				t.Logf("missed %s in %d requests", v.Breaks, result.Requests)
			default:
				found[requirement.Profile]++
				t.Logf("found %s as %q in %d requests", v.Breaks, result.Finding.Requirement, result.Requests)
			}
		})
	}
	allFound, all := 0, 0
	for _, profile := range spec.Profiles() {
		if total[profile] > 0 {
			t.Logf("%s: %d of %d", profile, found[profile], total[profile])
			allFound, all = allFound+found[profile], all+total[profile]
		}
	}
	t.Logf("found %d of %d faults; explored %d legal variants", allFound, all, legal)
}
