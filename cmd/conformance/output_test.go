package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOneRunWritesEveryFormatWithoutSecrets(t *testing.T) {
	w := newWorkspace(t)
	h := w.rudeHub("invalid_request", "forbidden")
	const headerSecret = "gate-Zr5Yb1Qs8Jm3"
	formats := []string{"json", "junit", "html", "markdown", "badge", "annotations"}
	flags := func(dir string) (args []string) {
		for _, format := range formats {
			args = append(args, "--"+format, dir+"/"+format)
		}
		return args
	}
	printed := w.conformance(1, append(flags("new/run"), "run", "--hub", h.URL, "--token", rudeToken, "--header", "X-Gate: "+headerSecret, "--note", "run by a test",
		"--focus", bothAcks+"|refuses-subscription$|source-confined|narrowing-only|secret-once")...)
	w.Expect(len(h.known())).To(BeNumerically(">", 5), "the hub issued tokens")
	w.Expect(w.read("new/run/json")).To(And(ContainSubstring("alert(1)"), ContainSubstring("Authorization"), ContainSubstring("run by a test")))

	w.conformance(0, append([]string{"report", "render", "new/run/json"}, flags("rendered")...)...)
	outputs := map[string]string{"terminal": printed}
	for _, format := range formats {
		outputs[format] = w.read("new/run/" + format)
		w.Expect(w.read("rendered/"+format) == outputs[format]).To(BeTrue(), "%s is rendered from the JSON alone", format)
	}
	for name, output := range outputs {
		for _, secret := range append(h.known(), headerSecret) {
			w.Expect(strings.Contains(output, secret)).To(BeFalse(), "%s holds the secret %s", name, secret)
		}
		w.Expect(strings.ContainsAny(output, "\x1b\a\r")).To(BeFalse(), "%s holds a control character", name)
		w.Expect(regexp.MustCompile(`(?m)^\s*::error::`).MatchString(output)).To(BeFalse(), "%s holds a workflow command", name)
	}
	for _, format := range []string{"junit", "badge", "html", "markdown"} {
		w.Expect(strings.Contains(outputs[format], "<script")).To(BeFalse(), format)
	}
	w.Expect(xml.Unmarshal([]byte(outputs["junit"]), new(struct{}))).To(Succeed())
	w.Expect(outputs["annotations"]).To(MatchRegexp(`^(::error title=hub/[a-z/-]+ failed::.+\n)+$`))
}

func TestTheLifeOfABaseline(t *testing.T) {
	w := newWorkspace(t)
	h := w.rudeHub("invalid_request")
	run := func(status int, more ...string) string {
		t.Helper()
		if !slices.Contains(more, "--focus") {
			more = append(more, "--focus", bothAcks)
		}
		return w.conformance(status, append([]string{"run", "--hub", h.URL, "--token", rudeToken, "--baseline", "known.json", "--json", "report.json"}, more...)...)
	}
	w.Expect(run(2)).To(ContainSubstring("there is no baseline known.json"))
	w.Expect(run(0, "--update-baseline")).To(ContainSubstring("1 added, 0 removed"))
	w.Expect(w.read("known.json")).NotTo(ContainSubstring(rudeToken))
	w.write("known.json", "\ufeff"+regexp.MustCompile(`"reason": ".*"`).ReplaceAllString(w.read("known.json"), `"reason": "my own words"`))
	w.Expect(run(0)).To(ContainSubstring("0 new, 1 known, 0 stale"))
	w.Expect(w.read("report.json")).To(ContainSubstring(`"core": "fail"`), "a baseline changes no verdict")

	h.mangle("invalid_request", "invalid_cursor")
	w.Expect(run(1)).To(ContainSubstring("new failure: " + ackMalformed))
	run(0, "--update-baseline", "--focus", ackMalformed)
	w.Expect(w.read("known.json")).To(And(ContainSubstring("my own words"), ContainSubstring(ackMalformed)))

	h.mangle("invalid_cursor")
	w.Expect(run(1, "--annotations", "-")).To(And(
		ContainSubstring("stale entry: known.json:12: "+ackWithoutCursor+" now passes"),
		ContainSubstring("::error title=Stale baseline entry,file=known.json,line=12::")))
	run(0, "--focus", ackMalformed)

	w.write("known.json", strings.Replace(w.read("known.json"), ackWithoutCursor, "hub/no/such", 1))
	w.Expect(run(1, "--focus", ackMalformed)).To(ContainSubstring("hub/no/such names no check"))
	w.Expect(run(0, "--update-baseline")).To(ContainSubstring("0 added, 1 removed, 1 in all"))
}

func TestBadOutputFlagsAreFoundBeforeTheRun(t *testing.T) {
	w := newWorkspace(t)
	w.write("file", "not JSON")
	w.write("folder/inside", "")
	for want, flags := range map[string]string{
		"it is a folder":                     "--html folder",
		"not a directory":                    "--junit file/junit.xml",
		"--json and --html both write to":    "--json out --html ./out",
		"both write to -":                    "--json - --markdown -",
		"--json needs a file name":           "--json --long",
		"--json would replace file":          "--json file --baseline file",
		"--update-baseline needs --baseline": "--update-baseline",
		"line 1 is not JSON":                 "--baseline file --update-baseline",
	} {
		w.Expect(w.conformance(2, append([]string{"run", "--start", "touch started"}, strings.Fields(flags)...)...)).To(ContainSubstring(want))
	}
	w.Expect(os.ReadDir(w.dir)).To(HaveLen(2), "nothing was started or left behind")
	w.Expect(w.read("file")).To(Equal("not JSON"))
	w.Expect(filepath.Join(w.dir, "folder/inside")).To(BeARegularFile())
}
