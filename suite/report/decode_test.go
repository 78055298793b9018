package report

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/wakespec/wakespec/spec"
)

func TestParseReadsAReportHoweverItWasSaved(t *testing.T) {
	g := NewWithT(t)
	want := sample(mixed)
	clean := text(t, want.JSON)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	g.Expect(err).NotTo(HaveOccurred())
	respelled := strings.NewReplacer(`"parallel": 4`, `"parallel": 4.0`, "02T03", "02 03").Replace(clean)
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n"), utf16, respelled} {
		g.Expect(Parse([]byte(saved))).To(Equal(want))
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	clean := text(t, sample(nil).JSON)
	change := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	for want, file := range map[string]string{
		"it is empty":                   " \n",
		"is not JSON":                   clean[:len(clean)/2],
		"line 2 is not JSON":            "{}\n{}",
		"save the file as UTF-8":        change("acme", "acm\xe9"),
		"remove the comma":              `{"checks": [1,]}`,
		"comment is not allowed":        "// mine\n" + clean,
		"expected object":               `[]`,
		"use a newer conformance":       change(`"format": 1`, `"format": 2`),
		`"status" is given twice`:       change(`"status": "pass"`, `"status": "fail", "status": "pass"`),
		"'Status' not allowed":          change(`"status": "pass"`, `"status": "fail", "Status": "pass"`),
		"at /checks/0/status":           change(`"status": "pass"`, `"status": "fine"`),
		"at /checks/0/id":               change(`hub/ack/moves`, `<b>`),
		"missing properties: 'command'": change(`"command": "conformance run",`, ""),
		"deeper than the limit of 16":   strings.Repeat("[", 17) + strings.Repeat("]", 17),
		"a number is out of range":      change(`"slack_s": 10`, `"slack_s": 1e999999999`),
		"larger than the limit":         strings.Repeat(" ", MaxBytes+1),
	} {
		_, err := Parse([]byte(file))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

// The schema is strict, so a member that it lacks would make real reports unreadable.
func TestSchemaHasEveryMember(t *testing.T) {
	schema := string(spec.Embedded().Files["schemas/report.json"])
	for _, value := range []any{Report{}, Implementation{}, SpecIdentity{}, Settings{}, Check{}, Exchange{}, spec.Requirement{}} {
		for field := range reflect.TypeOf(value).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && !strings.Contains(schema, `"`+name+`": {`) {
				t.Errorf("spec/schemas/report.json lacks the member %q of %T", name, value)
			}
		}
	}
	profiles, _ := json.Marshal(spec.Profiles())
	NewWithT(t).Expect(strings.ReplaceAll(schema, " ", "")).To(ContainSubstring(string(profiles)))
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(text(f, sample(mixed).JSON)))
	f.Add([]byte(text(f, sampleSaying(hostile).JSON)))
	f.Add([]byte(`{"format":1,"known_failures":[{"check":"hub/a/b","reason":"r"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := parseBaseline(data); err == nil {
			text(t, b.Judge(sample(mixed), nil).Markdown)
		}
		if r, err := Parse(data); err == nil {
			_ = r.Verify()
			for _, render := range []func() ([]byte, error){r.JUnit, r.Markdown, r.HTML, r.Badge} {
				text(t, render)
			}
		}
	})
}
