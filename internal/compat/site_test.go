package compat

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

const siteList = ".wakespec-site.json"

// A build replaces or removes each file that the release listed, and no other.
func TestSiteIsBuiltOver(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		g, site := NewWithT(t), filepath.Join(release, "site")
		listed := decode[struct{ Files []string }](t, read(t, site, siteList)).Files
		g.Expect(listed).To(ContainElement("index.html"))
		for _, name := range append(listed, "CNAME") {
			write(t, filepath.Join(site, name), "earlier")
		}
		user{t: t, home: release}.run(0, "conformance", "site", "--out", "site")
		g.Expect(read(t, site, "CNAME")).To(Equal("earlier"))
		for _, name := range listed {
			now, _ := os.ReadFile(filepath.Join(site, name))
			g.Expect(string(now)).NotTo(Equal("earlier"), name)
		}
	})
}

// recordSite includes a report, so that the list has files which a build without one has to remove.
func recordSite(t *testing.T, release string) {
	u := user{t: t, home: t.TempDir()}
	report := read(t, release, "reports", "agent.json")
	standard := decode[struct{ Spec struct{ Version string } }](t, report).Spec.Version
	write(t, filepath.Join(u.home, "reports", standard, "sample-agent", "1.2.3", "report.json"), report)
	u.run(0, "conformance", "site", "reports", "--out", "site")
	write(t, filepath.Join(release, "site", siteList), read(t, u.home, "site", siteList))
}
