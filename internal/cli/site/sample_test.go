package site

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

const hostile = `"'><script>document.title='owned'</script><img src=x onerror=alert(1)>` +
	"</table></details></main><!-- {{.}} [a](javascript:b)\n\x1b[31m\x00\u202e"

var (
	trustedKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	strangerKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// passingRun makes up a report that verifies, from the newest stored list that ends at that version of the standard.
func passingRun(specVersion, name, version string, profiles ...spec.Profile) *report.Report {
	var list released.Suite
	for _, s := range must(released.All()) {
		if s.SpecVersion == specVersion {
			list = s
		}
	}
	r := &report.Report{
		Format: report.Format, Implementation: report.Implementation{Name: name, Version: version},
		Spec: report.SpecIdentity{Version: specVersion, Digest: list.SpecDigest}, SuiteVersion: list.Version,
		Date: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), Settings: report.Settings{Profiles: profiles},
	}
	for _, q := range list.Requirements {
		if slices.Contains(profiles, q.Profile) {
			r.Requirements = append(r.Requirements, q)
		}
	}
	for _, c := range list.Checks {
		if slices.Contains(profiles, c.Profile) {
			r.Checks = append(r.Checks, report.Check{
				ID: c.ID, Title: c.Title, Profile: c.Profile, Requirements: []string{c.Requirement},
				Status: report.Pass})
		}
	}
	return r
}

// failing breaks the first check of a requirement, with the text wherever a hub's own could be.
func failing(r *report.Report, requirement, text string) *report.Report {
	i := slices.IndexFunc(r.Checks, func(c report.Check) bool { return c.Requirements[0] == requirement })
	c := &r.Checks[i]
	c.Status, c.Message, c.Rerun = report.Fail, text, text
	c.Exchanges = []report.Exchange{{Method: text, URL: text, ResponseHeaders: []string{text}, ResponseBody: text}}
	return r
}

// store puts a report in a folder of reports, signed if there is a key.
func store(dir, place string, r *report.Report, key ed25519.PrivateKey) {
	r.Conclude()
	data := must(r.JSON())
	path := filepath.Join(dir, place, "report.json")
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	if err == nil && key != nil {
		err = os.WriteFile(publish.EnvelopePath(path), must(publish.Sign(context.Background(), data, key)), 0o600)
	}
	must(0, err)
}

// sampleSite has a hub that broke after it had passed, a hub of the older standard, and a hostile report.
var sampleSite = sync.OnceValue(func() Files {
	dir := must(os.MkdirTemp("", "reports"))
	defer os.RemoveAll(dir)
	required := []spec.Profile{spec.Core, spec.Economics, spec.Capabilities}
	store(dir, "0.1/acme/1.9", passingRun("0.1", "acme", "1.9", required...), nil)
	broke := failing(passingRun("0.2", "acme", "1.10", spec.Core, spec.Durability), "ack-monotonic", "moved back")
	store(dir, "0.2/acme/1.10", broke, trustedKey)
	store(dir, "0.1/old+hub/1.0", passingRun("0.1", "old+hub", "1.0", spec.Core), strangerKey)

	long := hostile + strings.Repeat("W", 300)
	rude := passingRun("0.2", long, `"><b>`+strings.Repeat("W", 90), spec.Core, spec.Agent)
	failing(rude, "json-answers", long)
	rude.Notes, rude.Command = []string{long}, long
	store(dir, "0.2/rude/b-"+strings.Repeat("w", 90), rude, trustedKey)

	trusted := []ed25519.PublicKey{trustedKey.Public().(ed25519.PublicKey)}
	return must(Build(must(publish.ReadFolder(context.Background(), dir, trusted))))
})
