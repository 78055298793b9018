package wake

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/cli/operator"
)

func TestSavedTokenStaysWithItsHub(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("HUB_URL", "")
	t.Setenv("WAKE_TOKEN", "")
	token, path, err := operator.Ensure("http://127.0.0.1:7777")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Stat(path)).To(HaveField("Mode()", os.FileMode(0o600)))
	again, _, _ := operator.Ensure("http://127.0.0.1:7777")
	g.Expect(again).To(Equal(token))

	for hubURL, want := range map[string]string{
		"": token, "http://localhost:7777/": token,
		"http://127.0.0.1:7778": "", "https://127.0.0.1:7777": "", "http://127.0.0.1:7777/other": "",
		"http://hub.example:7777": "", "http://127.0.0.1:7777@hub.example": "", "http://127.0.0.1.hub.example:7777": "",
	} {
		_, got, err := (&hubFlags{url: hubURL}).resolve()
		g.Expect(got, err).To(Equal(want), hubURL)
	}
}

func FuzzHubCommandFlags(f *testing.F) {
	for _, seed := range []string{"30d", "1h30m", "10m", "10s", "0.5", "64MiB", "120/1h", "none", "/data/a in [1]", "/a b exists", "NaN", "1e400d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, sizeAgain byteSize
		if size.Set(text) == nil && (sizeAgain.Set(size.String()) != nil || size != sizeAgain) {
			t.Errorf("%q is shown as %s", text, size)
		}
		var d, again longDuration
		if d.Set(text) == nil && (d < 0 || again.Set(d.String()) != nil || d != again) {
			t.Errorf("%q is shown as %s", text, d)
		}
		var budget budgetFlag
		if budget.Set(text) == nil && (budget.Wakes == 0) != (strings.TrimSpace(text) == "none") {
			t.Errorf("%q removes the budget", text)
		}
		if p, err := parsePredicate(text); err == nil {
			if _, err := jsonLine(p); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}
