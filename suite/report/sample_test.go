package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/spec"
)

// hostile has something for every format to trip over.
const hostile = "<script>document.title='owned'</script><img src=x onerror=alert(1)>]]> | `x` [a](b)\n::error::boom\r\n</pre></details>\x1b[31m\x00\u202e\uffff\xff"

var smallSuite = released.Suite{
	Version: "7.0.0", SpecVersion: "0.1", SpecDigest: "sha256:" + strings.Repeat("ab", 32),
	Requirements: []spec.Requirement{
		{ID: "ack", Level: spec.Must, Profile: spec.Core, Text: "An **ack** MUST move the `cursor`, see [there](x.md)."},
		{ID: "cache", Level: spec.Should, Profile: spec.Core, Text: "Reads SHOULD not be cached."},
		{ID: "week", Level: spec.Must, Profile: spec.Core, Text: "A hub MUST keep events."},
		{ID: "loopback", Level: spec.Must, Profile: spec.Core, Text: "It MUST stay home.", Untestable: "nobody can look."},
		{ID: "budget", Level: spec.Must, Profile: spec.Economics, Text: "It MUST count."},
		{ID: "token", Level: spec.Must, Profile: spec.Capabilities, Text: "It MUST ask."},
		{ID: "signed", Level: spec.Must, Profile: spec.Push, Text: "It MUST sign."},
		{ID: "runs", Level: spec.Must, Profile: spec.Watcher, Text: "It MUST run."},
	},
	Checks: []released.Check{
		{ID: "hub/ack/moves", Title: "moves", Profile: spec.Core, Requirement: "ack", Level: spec.Must},
		{ID: "hub/ack/stale", Title: "stale", Profile: spec.Core, Requirement: "ack", Level: spec.Must},
		{ID: "hub/read/cache", Title: "cache", Profile: spec.Core, Requirement: "cache", Level: spec.Should},
		{ID: "hub/resume-after-a-week/clock", Title: "clock", Profile: spec.Core, Requirement: "week", Level: spec.Must, Conditional: true},
		{ID: "hub/budget/spent", Title: "spent", Profile: spec.Economics, Requirement: "budget", Level: spec.Must},
		{ID: "hub/token/needed", Title: "needed", Profile: spec.Capabilities, Requirement: "token", Level: spec.Must},
		{ID: "hub/push/signed", Title: "signed", Profile: spec.Push, Requirement: "signed", Level: spec.Must},
		{ID: "target/watcher/runs", Title: "runs", Profile: spec.Watcher, Requirement: "runs", Level: spec.Must},
	},
}

// Results beyond the five statuses, for sample.
const (
	blocked       Status = "blocked"
	notApplicable Status = "not applicable"
)

type results map[string]Status

// sample is a run of smallSuite in which every check passed but those given. By default it selects the hub's profiles.
func sample(others results, profiles ...spec.Profile) *Report {
	if profiles == nil {
		profiles = []spec.Profile{spec.Core, spec.Economics, spec.Capabilities, spec.Push}
	}
	r := &Report{
		Format: Format, Implementation: Implementation{"acme", "1.0"}, SuiteVersion: smallSuite.Version,
		Spec: SpecIdentity{smallSuite.SpecVersion, smallSuite.SpecDigest}, Date: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Settings: Settings{Profiles: profiles, Seed: 1<<62 + 1, SlackS: 10, Parallel: 4, Repeat: 1}, Command: "conformance run",
	}
	for _, q := range smallSuite.Requirements {
		if slices.Contains(profiles, q.Profile) {
			r.Requirements = append(r.Requirements, q)
		}
	}
	for _, known := range smallSuite.Checks {
		c := Check{ID: known.ID, Title: known.Title, Profile: known.Profile, Requirements: []string{known.Requirement}, Status: Pass, DurationS: 0.01}
		if status, ok := others[c.ID]; ok {
			c.Status, c.Message = status, "expected 200\ngot 500"
		}
		switch c.Status {
		case blocked:
			c.Status, c.BlockedBy = Skip, "ack"
		case notApplicable:
			c.Status, c.NotApplicable = Skip, true
		case Fail, Warn:
			c.Exchanges = []Exchange{{Method: "POST", URL: "/first", Status: 201}, {Method: "GET", URL: "/last", Status: 500, ResponseBody: "oops"}}
			c.Rerun = "conformance run --focus " + c.ID
		}
		if slices.Contains(profiles, c.Profile) {
			r.Checks = append(r.Checks, c)
		}
	}
	r.Conclude()
	return r
}

var mixed = results{
	"hub/ack/stale": Fail, "hub/read/cache": Warn, "hub/resume-after-a-week/clock": notApplicable,
	"hub/budget/spent": blocked, "hub/token/needed": Error,
}

// sampleSaying is a run with every kind of result, in which each free text is the one given.
func sampleSaying(text string) *Report {
	r := sample(mixed)
	r.Implementation, r.Notes, r.Command, r.Settings.Focus = Implementation{text, text}, []string{text}, text, text
	for i := range r.Requirements {
		r.Requirements[i].Text, r.Requirements[i].Untestable = text, text
	}
	for i := range r.Checks {
		c := &r.Checks[i]
		c.Title, c.Message, c.Rerun = text, text, text
		e := Exchange{Method: text, URL: text, RequestHeaders: []string{text}, RequestBody: text, ResponseHeaders: []string{text}, ResponseBody: text, Error: text}
		c.Exchanges = []Exchange{e, e}
	}
	return r
}

func text(t testing.TB, render func() ([]byte, error)) string {
	t.Helper()
	data, err := render()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
