package explore_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/explore"
)

var (
	// A number of trials, unlike a time, gives the same count on every machine, but for races.
	surveyTrials = flag.Int64("survey", 0, "explore every variant of the hub with this many trials, and count the faults that are found")
	surveyClock  = flag.Bool("survey-clock", false, "move the test clock in the survey")
)

// go test ./suite/explore -run Survey -v -survey 30
func TestSurvey(t *testing.T) {
	if *surveyTrials == 0 {
		t.Skip("takes minutes; give -survey 30")
	}
	found, total := map[spec.Profile]int{}, map[spec.Profile]int{}
	for _, v := range faults.All() {
		if v.Breaks == "" {
			continue
		}
		t.Run(v.Name, func(t *testing.T) {
			requirement, _ := spec.Embedded().Requirement(v.Breaks)
			total[requirement.Profile]++
			config := explore.Config{Hub: serve(t, v.Name), Duration: briefly, Shrink: -1, Slack: 5 * time.Second, TestClock: *surveyClock}
			for config.Seed = 1; config.Seed <= *surveyTrials; config.Seed += 5 {
				result, err := explore.Run(t.Context(), config)
				if err != nil {
					t.Logf("could not test: %v", err)
					break
				} else if f := result.Finding; f != nil {
					found[requirement.Profile]++
					t.Logf("found %s (%s) as %q with seed %d", v.Name, v.Breaks, f.Requirement, f.Seed)
					return
				}
			}
			t.Logf("missed %s (%s): %s", v.Name, v.Breaks, v.Summary)
		})
	}
	allFound, all := 0, 0
	for _, profile := range spec.Profiles() {
		if total[profile] > 0 {
			t.Logf("%s: %d of %d", profile, found[profile], total[profile])
			allFound, all = allFound+found[profile], all+total[profile]
		}
	}
	t.Logf("in all: %d of %d", allFound, all)
}

// withinTheModel are the legal hubs whose freedoms the model has to allow for. -survey tries all, and for longer.
var withinTheModel = []string{"busy-log", "occasional-429", "tiny-pages", "empty-pages", "pages-end-at-last-match", "short-lists",
	"explicit-nulls", "hides-with-404", "falling-cursors", "core-only", "open", "without-economics", "smallest-defaults"}

func TestLegalHubsAgreeWithTheModel(t *testing.T) {
	for _, v := range faults.All() {
		if v.Breaks != "" || *surveyTrials == 0 && !slices.Contains(withinTheModel, v.Name) {
			continue
		}
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			config := explore.Config{Hub: serve(t, v.Name), Duration: briefly, Parallel: 5, TestClock: *surveyClock && v.Name != "no-test-clock"}
			for config.Seed = 1; config.Seed <= max(*surveyTrials, 1); config.Seed += 5 {
				expectNothing(t, config)
			}
		})
	}
}
