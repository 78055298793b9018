package report

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAPageLinksToASite(t *testing.T) {
	g, r := NewWithT(t), sample(mixed)
	g.Expect(text(t, r.HTML)).NotTo(Or(ContainSubstring("index.html"), ContainSubstring("Signed")))
	for given, want := range map[string]string{
		"https://example.org":                 "https://example.org/",
		" https://example.org/wake/ ":         "https://example.org/wake/",
		"https://example.org/wake/index.html": "https://example.org/wake/",
		"file:///srv/site":                    "file:///srv/site/",
		`../my "site"`:                        "../my%20%22site%22/",
		".":                                   "./",
		"/":                                   "/",
	} {
		page := text(t, func() ([]byte, error) { return r.HTMLWith(PageOptions{SiteURL: given}) })
		for _, q := range r.Requirements {
			g.Expect(page).To(ContainSubstring(`href="%sspec/index.html#%s"`, want, q.ID))
		}
	}
	for _, given := range []string{
		"javascript:alert(1)", "data:text/html,x", "example.org/wake", "//example.org", "https://", "https://a b",
		"https://me:secret@example.org", "https://example.org/?secret", "https://example.org/#top",
	} {
		_, err := r.HTMLWith(PageOptions{SiteURL: given})
		g.Expect(err).To(MatchError(Not(ContainSubstring("secret"))), given)
	}
}
