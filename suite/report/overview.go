package report

// Overview is a report in the words of its own page, for pages that show several reports.
type Overview struct {
	Standing Result
	// Gaps names what was not tested in full, if anything.
	Gaps string
	// Requirements has the result of each one that the report holds, by id.
	Requirements map[string]Result
}

// Result is how a run or a requirement ended.
type Result struct {
	// Tone is "pass", "fail", "warn", "error", "skip", "na" or "untested".
	Tone string
	// Words are such as "passed" or "not conformant", and Detail is such as "3 passed, 1 not applicable".
	Words, Detail string
}

// Overview sums up the run and each of its requirements.
func (r *Report) Overview() Overview {
	s := r.standing()
	o := Overview{Result{s.Tone.Class(), s.Headline, s.Detail}, s.Gaps, map[string]Result{}}
	for _, it := range r.items() {
		var checks tally
		for _, c := range it.Checks {
			checks[c.outcome()]++
		}
		o.Requirements[it.ID] = Result{it.Outcome.Class(), it.Outcome.String(), checks.String()}
	}
	return o
}
