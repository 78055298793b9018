package uriref

import (
	"testing"

	"github.com/cloudevents/sdk-go/v2/types"
	. "github.com/onsi/gomega"
)

func TestSourcesThatTheSDKsRead(t *testing.T) {
	g := NewWithT(t)
	for _, source := range []string{
		"github", "github/web", "/sensors/tn-1", "100%25", "urn:uuid:6e8bc430", "mailto:a@b.example", "1-555-123",
		"https://a.example:8443/b?c=d&e#f", "http://[::1]:80/a",
	} {
		g.Expect(CheckSource(source)).To(Succeed())
		g.Expect(types.ParseURIRef(source)).NotTo(BeNil(), source)
	}
	g.Expect(CheckSource("")).To(Succeed())
}

func TestSourcesThatAnSDKRefuses(t *testing.T) {
	for _, source := range []string{
		"100%", "a?b=%zz", "my feed", "café", "agent[bot]", "a#b#c", "10:30", `C:\logs`, "a\n", "http://a:port/",
	} {
		NewWithT(t).Expect(CheckSource(source)).To(MatchError(ContainSubstring("no URI reference")), source)
	}
}
