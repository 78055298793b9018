package site

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/net/html"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func attribute(n *html.Node, key string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}

// texts returns the words of each element of a page that has an id, with a mark as its label.
func texts(page []byte) map[string]string {
	found := map[string]string{}
	for n := range must(html.Parse(bytes.NewReader(page))).Descendants() {
		id := attribute(n, "id")
		if id == "" {
			continue
		}
		var text strings.Builder
		for part := range n.Descendants() {
			if part.Type == html.TextNode {
				text.WriteString(part.Data)
			} else if slices.Contains([]string{"td", "th", "dd", "li", "h3"}, part.Data) {
				text.WriteString(" ")
			}
			text.WriteString(attribute(part, "aria-label"))
		}
		found[id] = strings.Join(strings.Fields(text.String()), " ")
	}
	return found
}

// brokenLinks also names an id that is used twice, and a link that would work only on a server or at its root.
func brokenLinks(files Files) (broken []string) {
	anchors, links := map[string]bool{}, map[string][]string{}
	for name, data := range files {
		if path.Ext(name) != ".html" {
			continue
		}
		for n := range must(html.Parse(bytes.NewReader(data))).Descendants() {
			if id := attribute(n, "id"); id != "" && anchors[name+"#"+id] {
				broken = append(broken, name+" repeats "+id)
			} else {
				anchors[name+"#"+id] = true
			}
			for _, a := range n.Attr {
				outside := n.Data == "a" && strings.HasPrefix(a.Val, "https://") || strings.HasPrefix(a.Val, "data:")
				if (a.Key == "href" || a.Key == "src") && !outside {
					links[name] = append(links[name], a.Val)
				}
			}
		}
	}
	for name, all := range links {
		for _, link := range all {
			u, target := must(url.Parse(link)), name
			if u.Path != "" {
				target = path.Join(path.Dir(name), u.Path)
			}
			relative := link != "" && u.Scheme == "" && !strings.HasPrefix(link, "/")
			if !relative || files[target] == nil || u.Fragment != "" && !anchors[target+"#"+u.Fragment] {
				broken = append(broken, name+" links to "+link)
			}
		}
	}
	return broken
}

func TestEveryLinkAndAnchorResolves(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(brokenLinks(sampleSite())).To(BeEmpty())
	g.Expect(brokenLinks(must(Build(nil)))).To(BeEmpty())
	g.Expect(brokenLinks(must(Build(must(publish.ReadFolder(t.Context(), "../../../reports", nil)))))).To(BeEmpty())

	g.Expect(brokenLinks(Files{"a/index.html": []byte(`<p id=x><p id=x><a href="#x"></a><a href="#y"></a>
		<a href="../a/"></a><a href="/index.html"></a><img src="https://example.org/a.png">`)})).To(HaveLen(5))
}

func TestTheStandardHasEachRequirementWithItsChecksAndFaults(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	text := texts(sampleSite()["spec/index.html"])
	for _, q := range spec.Embedded().Requirements {
		g.Expect(text[q.ID]).To(HavePrefix("%s %s %s", q.ID, q.Level, q.Profile))
		g.Expect(text["version."+q.Version()] + " ").To(ContainSubstring(" %s ", q.ID))
	}
	for _, c := range suite.Checks() {
		g.Expect(text[c.Requirement]).To(ContainSubstring(c.ID))
	}
	for _, c := range trials.Catches() {
		g.Expect(text[c.Fault.Breaks]).To(And(ContainSubstring(c.Fault.ID()), ContainSubstring(c.Check.ID)))
	}
	g.Expect(text["source-confined"]).To(ContainSubstring("one under it (<source>/...) MUST get 403"))
	g.Expect(text["ids-unique"]).To(HaveSuffix("Not testable: a client of one hub cannot see the ids of another."))
	g.Expect(text["page.main"]).To(And(
		HavePrefix("The wake protocol, version"), ContainSubstring("A web page is not to wake"),
		ContainSubstring("Unparking leads to idle")))
	g.Expect(text["route.emit"]).To(And(
		HavePrefix("POST /events Append an event"), ContainSubstring("201 Appended schemas/receipt.json")))
	g.Expect(text["version.0.2"]).To(And(ContainSubstring("/pause"), Not(ContainSubstring("/ack"))))
	g.Expect(string(sampleSite()["compare/index.html"])).NotTo(ContainSubstring(`purpose"></span>`))
}

func TestResultsAreThoseOfTheNewestReport(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	files := sampleSite()
	standard, compare := texts(files["spec/index.html"]), texts(files["compare/index.html"])
	g.Expect(standard["ack-monotonic"]).To(MatchRegexp(`acme 1\.10 suite \S+ 1 failed, \d+ passed failed`))
	g.Expect(standard["ack-monotonic"]).To(ContainSubstring("implementations: passed2 failed1"))
	g.Expect(standard["ack-monotonic"]).NotTo(ContainSubstring("acme 1.9"))
	g.Expect(standard["info-versions"]).To(ContainSubstring("old+hub 1.0 suite 0.1.0: held to version 0.1 not tested"))
	g.Expect(compare["profile.core"]).To(And(
		ContainSubstring("ack-monotonic MUST failed passed passed"),
		ContainSubstring("info-versions MUST · since 0.2 passed not tested passed"),
		ContainSubstring("2 with a finding")))
	g.Expect(compare["page.main"]).To(ContainSubstring("acme1.10 · standard 0.2 not conformant failed not tested"))
	g.Expect(string(files["implementations/acme/badge.svg"])).To(ContainSubstring("wake 0.2: not conformant"))
	g.Expect(texts(files["implementations/acme/index.html"])["page.main"]).To(And(
		MatchRegexp(`1\.10 not conformant.* 1\.9 conformant`), ContainSubstring("Kills survived")))
}

func TestOnlyATrustedSignerIsShown(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	trusted, stranger := must(publish.Fingerprint(trustedKey.Public())), must(publish.Fingerprint(strangerKey.Public()))
	var naming []string
	for name, data := range sampleSite() {
		if path.Ext(name) != ".html" {
			continue
		}
		page := html.UnescapeString(string(data))
		g.Expect(strings.Contains(page, stranger)).To(BeFalse(), name)
		if strings.Contains(page, trusted) && !strings.Contains(name, "rude") {
			naming = append(naming, name)
		}
	}
	g.Expect(naming).To(ConsistOf(
		"compare/index.html", "implementations/acme/index.html", "reports/0.2/acme/1.10/index.html"))
}

func TestTheOrderOfAHistory(t *testing.T) {
	// Each run is a version and the standard's, and they ran in the order given.
	for given, want := range map[string]string{
		"1.10@0.1 1.9@0.2":       "1.10@0.1 1.9@0.2",
		"1.0@0.2 1.0@0.1":        "1.0@0.2 1.0@0.1",
		"v2.0.0@0.1 2.0.0-a@0.1": "v2.0.0@0.1 2.0.0-a@0.1",
		"f00d@0.2 beef@0.1":      "beef@0.1 f00d@0.2",
		"9234567@0.1 123456@0.1": "123456@0.1 9234567@0.1",
	} {
		var history []*run
		for i, name := range strings.Fields(given) {
			r := &report.Report{Date: time.Unix(int64(i), 0)}
			r.Implementation.Version, r.Spec.Version, _ = strings.Cut(name, "@")
			history = append(history, &run{Published: publish.Published{Report: r, Dir: name}})
		}
		sortNewestFirst(history)
		NewWithT(t).Expect(history[0].Dir + " " + history[1].Dir).To(Equal(want))
	}
}

func TestLongWaitsCountWhatRan(t *testing.T) {
	r := &report.Report{Settings: report.Settings{Long: true}, Checks: []report.Check{
		{ID: "hub/mailbox/cap", Status: report.Skip, NotApplicable: true},
		{ID: "hub/push/attempt-timeout", Status: report.Error},
		{ID: "hub/durability/restart", Status: report.Pass},
	}}
	g, shown := NewWithT(t), run{Published: publish.Published{Report: r}}
	g.Expect(shown.LongWaits()).To(Equal("not run"))
	r.Checks[1].Status = report.Fail
	g.Expect(shown.LongWaits()).To(Equal("1 of 2 run"))
}

func TestWriteTouchesOnlyItsOwnFiles(t *testing.T) {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "site")
	at := func(name string) string { return filepath.Join(dir, name) }
	g.Expect(Files{"index.html": []byte("1"), "gone/deep/a": nil}.Write(dir)).To(Succeed())
	g.Expect(os.WriteFile(at("CNAME"), []byte("mine"), 0o600)).To(Succeed())
	g.Expect(Files{"index.html": []byte("2")}.Write(dir)).To(Succeed())
	g.Expect(at("gone")).NotTo(BeAnExistingFile())

	err := Files{"index.html": []byte("3"), "CNAME": nil}.Write(dir)
	g.Expect(err).To(MatchError(ContainSubstring("CNAME was not written by this command")))
	g.Expect(os.ReadFile(at("CNAME"))).To(BeEquivalentTo("mine"))
	g.Expect(os.ReadFile(at("index.html"))).To(BeEquivalentTo("2"))

	for format, want := range map[int]string{1: "no path inside the site", 2: "unknown format 2"} {
		list := fmt.Appendf(nil, `{"format": %d, "files": ["../outside"]}`, format)
		g.Expect(os.WriteFile(at(manifestFile), list, 0o600)).To(Succeed())
		g.Expect(Files{}.Write(dir)).To(MatchError(ContainSubstring(want)))
	}
}
