package display

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/wakespec/wakespec/internal/cli/trials"
)

var outcomeColours = map[trials.Outcome]string{trials.Caught: green, trials.Accepted: green, trials.NotTried: yellow,
	trials.Missed: red, trials.Rejected: red}

// Trials prints a table of the trials, the details of those that went wrong, and the totals.
func (t *Terminal) Trials(tried []trials.Trial, counts map[trials.Outcome]int) error {
	table := tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	for _, trial := range tried {
		detail := strings.Join(trial.CaughtBy, ", ") + Inert(trial.Reason)
		if len(trial.Collateral) > 0 {
			detail += "; also fails " + strings.Join(trial.Collateral, ", ")
		}
		label := t.paint(outcomeColours[trial.Outcome], trial.Outcome.Label())
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", label, trial.ID(), trial.Breaks, detail)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, trial := range tried {
		if trial.Outcome == trials.Missed || trial.Outcome == trials.Rejected {
			fmt.Fprintf(t.out, "\n%s %s: %s\n", t.paint(red, trial.Outcome.Label()), trial.ID(), trial.Summary)
			for _, c := range trial.Checks {
				t.text("", "| ", c.String())
			}
		}
	}
	var totals []string
	order := []trials.Outcome{trials.Caught, trials.Missed, trials.Accepted, trials.Rejected, trials.NotTried}
	for _, o := range order {
		if counts[o] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", counts[o], strings.ToLower(o.Label())))
		}
	}
	_, err := fmt.Fprintf(t.out, "\n%s\n", strings.Join(totals, ", "))
	return err
}
