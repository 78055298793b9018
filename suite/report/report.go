// Package report holds the result of a run, and works out and presents its verdicts.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/wakespec/wakespec/spec"
)

// Format is the version of the JSON form of a Report.
const Format = 1

// MaxText is the most bytes that a report keeps of any one message, header value or body.
const MaxText = 4096

// Status is the result of one check.
type Status string

// A check that could not start or go on is Skip; one that gave no usable answer is Error. Neither is a pass.
const (
	Pass  Status = "pass"
	Fail  Status = "fail"
	Warn  Status = "warn"
	Skip  Status = "skip"
	Error Status = "error"
)

// Evidence names what a claim about a week's absence rests on.
type Evidence string

// From the weakest to the strongest.
const (
	NoEvidence Evidence = "none"
	Simulated  Evidence = "simulated"
	Clock      Evidence = "clock"
	Soak       Evidence = "soak"
)

// Report is everything that one run found. It holds no token or secret.
type Report struct {
	Format     int                      `json:"format"`
	Conformant bool                     `json:"conformant"`
	Profiles   map[spec.Profile]Verdict `json:"profiles"`
	// Claimed are the profiles that the hub says it has.
	Claimed []spec.Profile `json:"claimed,omitempty"`
	// WeekEvidence is the strongest resume-after-a-week check that passed.
	WeekEvidence Evidence `json:"week_evidence"`

	Implementation Implementation `json:"implementation"`
	Spec           SpecIdentity   `json:"spec"`
	SuiteVersion   string         `json:"suite_version"`
	Date           time.Time      `json:"date"`
	DurationS      float64        `json:"duration_s"`
	Settings       Settings       `json:"settings"`
	// Command reproduces the run, given the secrets that it leaves out.
	Command string `json:"command"`
	// Notes say, once each, what concerns the whole run: a hub that died, a callback out of reach, who ran it.
	Notes []string `json:"notes,omitempty"`

	// Requirements are those of the profiles that were tested, so that a report can be read without the standard.
	Requirements []spec.Requirement `json:"requirements"`
	Checks       []Check            `json:"checks"`
}

// Implementation is what was tested.
type Implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// SpecIdentity is the copy of the standard that drove the run.
type SpecIdentity struct {
	Version string `json:"version"`
	Digest  string `json:"digest"`
}

// Settings are the choices that a run's results depend on.
type Settings struct {
	// Profiles are the ones that were selected.
	Profiles []spec.Profile `json:"profiles"`
	// Focus is the expression that narrowed the run, if one did.
	Focus    string  `json:"focus,omitempty"`
	Seed     int64   `json:"seed"`
	SlackS   float64 `json:"slack_s"`
	Parallel int     `json:"parallel"`
	Long     bool    `json:"long"`
	Repeat   int     `json:"repeat"`
	// Rate is the most requests a second, if the user set that.
	Rate float64 `json:"rate,omitempty"`
	// Shared says that the run kept from harming others who use the hub.
	Shared bool `json:"shared,omitempty"`
	// Hostile says that the hub was also sent requests that are made to take it down.
	Hostile bool `json:"hostile,omitempty"`
	// FillMiB is the most that the run was to emit in order to fill the hub.
	FillMiB int `json:"fill_mib,omitempty"`
	// Hosted says that the receiver was reached by URL alone, so the checks that need the same machine did not apply.
	Hosted bool `json:"hosted,omitempty"`
	// NarrowKeys says that the run lacked the operator's token, and so passes no profile of the hub.
	NarrowKeys bool `json:"narrow_keys,omitempty"`
}

// Check is the result of one check.
type Check struct {
	ID           string       `json:"id"`
	Title        string       `json:"title"`
	Profile      spec.Profile `json:"profile"`
	Requirements []string     `json:"requirements"`
	Status       Status       `json:"status"`
	// NotApplicable marks a Skip whose stated condition, such as a test clock, does not hold. It leaves a profile complete.
	NotApplicable bool `json:"not_applicable,omitempty"`
	// BlockedBy names the broken requirement that kept a Skip from going on. Only such a skip is written to a baseline.
	BlockedBy string `json:"blocked_by,omitempty"`
	// Withheld says why the run kept a Skip from sending a request.
	Withheld Reason `json:"withheld,omitempty"`
	// Signatures tell the failures of one check apart, and are the same in each run that has those failures.
	Signatures []string `json:"signatures,omitempty"`
	// Message may have several lines; a failure's has what was expected and what happened.
	Message   string  `json:"message"`
	DurationS float64 `json:"duration_s"`
	// Exchanges lead up to a failure; the last one showed it.
	Exchanges []Exchange `json:"exchanges,omitempty"`
	// Rerun is the command that runs this check alone, where it did not pass.
	Rerun string `json:"rerun,omitempty"`
	// Repeats holds the status of each repetition, where they differed.
	Repeats []Status `json:"repeats,omitempty"`
}

// Reason is why a check was withheld.
type Reason string

// The keys of the run do not allow the check, or it could harm others who use the hub.
const (
	NeedsOperator Reason = "needs_operator"
	WouldDisturb  Reason = "would_disturb"
)

// Exchange is one HTTP request and its answer. Headers are "Name: value" lines.
type Exchange struct {
	Method         string   `json:"method"`
	URL            string   `json:"url"`
	RequestHeaders []string `json:"request_headers,omitempty"`
	RequestBody    string   `json:"request_body,omitempty"`
	// Status is 0 where no answer came, and Error says why.
	Status          int      `json:"status"`
	ResponseHeaders []string `json:"response_headers,omitempty"`
	ResponseBody    string   `json:"response_body,omitempty"`
	Error           string   `json:"error,omitempty"`
	DurationS       float64  `json:"duration_s"`
}

// Verdict is the result of one profile.
type Verdict string

// A profile is Incomplete where nothing failed but some of its checks did not run to the end.
const (
	Passed     Verdict = "pass"
	Failed     Verdict = "fail"
	Incomplete Verdict = "incomplete"
	NotTested  Verdict = "not_tested"
)

// Conclude sets Profiles, Conformant and WeekEvidence from the checks and the settings.
func (r *Report) Conclude() {
	r.Profiles = map[spec.Profile]Verdict{}
	r.Conformant = true
	for _, profile := range r.profilesOfVersion() {
		r.Profiles[profile] = r.verdict(profile)
		if profile.Required() && r.Profiles[profile] != Passed {
			r.Conformant = false
		}
	}
	r.WeekEvidence = r.weekEvidence()
}

// profilesOfVersion leaves out those that came after the report's version of the standard, unless it selects them.
func (r *Report) profilesOfVersion() []spec.Profile {
	ofVersion := spec.Embedded().At(cmp.Or(r.Spec.Version, spec.FirstVersion)).Profiles()
	return slices.DeleteFunc(spec.Profiles(), func(p spec.Profile) bool {
		return !slices.Contains(ofVersion, p) && !r.selected(p) && r.stated(p) == NotTested && !p.Required()
	})
}

func (r *Report) verdict(profile spec.Profile) Verdict {
	seen, applied := false, false
	whole := r.Settings.Focus == "" && (profile.Target() || !r.Settings.NarrowKeys)
	whole = whole && !slices.ContainsFunc(r.unchecked(), func(q spec.Requirement) bool { return q.Profile == profile })
	for _, c := range r.Checks {
		if c.Profile != profile {
			continue
		}
		if c.Status == Fail {
			return Failed
		}
		seen, applied = true, applied || !c.NotApplicable
		whole = whole && c.Conclusive()
	}
	switch {
	case !r.selected(profile): // a finding may come to light in another profile's check, but it passes nothing
		return NotTested
	case applied && whole:
		return Passed
	case seen || r.Settings.Focus == "":
		return Incomplete
	}
	return NotTested
}

// unchecked returns the MUSTs that a whole run should have tested, and that the suite has no check for.
func (r *Report) unchecked() []spec.Requirement {
	checked := map[string]bool{}
	for _, c := range r.Checks {
		for _, id := range c.Requirements {
			checked[id] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Requirements), func(q spec.Requirement) bool {
		due := q.Level == spec.Must && q.Untestable == "" && r.selected(q.Profile) && r.Settings.Focus == ""
		return !due || checked[q.ID]
	})
}

func (r *Report) selected(profile spec.Profile) bool {
	return slices.Contains(r.Settings.Profiles, profile)
}

// Conclusive reports whether the check reached a result, or did not apply.
func (c Check) Conclusive() bool {
	return c.Status == Pass || c.Status == Fail || c.Status == Warn || c.Status == Skip && c.NotApplicable
}

// weekEvidence claims nothing if any of the week's checks failed.
func (r *Report) weekEvidence() Evidence {
	strongest := NoEvidence
	for _, evidence := range []Evidence{Simulated, Clock, Soak} {
		for _, c := range r.Checks {
			if c.ID != "hub/resume-after-a-week/"+string(evidence) {
				continue
			}
			switch c.Status {
			case Fail:
				return NoEvidence
			case Pass:
				strongest = evidence
			}
		}
	}
	return strongest
}

// Count returns how many checks have the status.
func (r *Report) Count(status Status) int {
	n := 0
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}
