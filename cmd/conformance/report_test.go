package main

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

func TestARealRunVerifies(t *testing.T) {
	w := newWorkspace(t)
	if suites, _ := released.All(); !slices.ContainsFunc(suites, func(s released.Suite) bool { return s.SpecDigest == spec.Embedded().Digest() }) {
		t.Skip("the stored list is out of date, which TestStoredList in ./suite reports")
	}
	w.conformance(1, "run", "--hub", w.rudeHub("invalid_request").URL, "--token", rudeToken, "--profile", "filters", "--json", "report.json")
	w.Expect(w.conformance(0, "report", "verify", "report.json")).To(ContainSubstring("filters. Required but not tested"))
}

func TestReportVerify(t *testing.T) {
	w := newWorkspace(t)
	w.Expect(w.conformance(0, "report", "verify", w.writeReport("report.json", w.storedCoreReport()))).To(ContainSubstring("No signature was checked"))
	for want, forge := range map[string]func(*report.Report){
		"but its checks give fail": func(r *report.Report) { r.Checks[0].Status = report.Fail },
		"conformant is true":       func(r *report.Report) { r.Conformant = true },
		"is missing":               func(r *report.Report) { r.Checks = r.Checks[1:] },
		"is not a report":          func(r *report.Report) { r.Checks[0].Status = "fine" },
	} {
		r := w.storedCoreReport()
		forge(r)
		w.Expect(w.conformance(1, "report", "verify", w.writeReport("forged.json", r))).To(ContainSubstring(want))
	}
	w.conformance(2, "report", "verify", "absent.json")
	w.conformance(2, "report", "verify", "report.json", "--key", "")
}

func TestReportSignAndIndex(t *testing.T) {
	w := newWorkspace(t)
	signer := w.writeKeys("key")

	r := w.storedCoreReport()
	folder := "reports/" + r.Spec.Version + "/acme/1.0/"
	path := w.writeReport(folder+"report.json", r)
	w.Expect(w.conformance(1, "report", "verify", path, "--key", "key.pub")).To(ContainSubstring("is not signed"))
	w.Expect(w.conformance(2, "report", "sign", path, "--key", "key", "--out", "key")).To(ContainSubstring("would replace key"))
	w.conformance(0, "report", "sign", path, "--key", "key")
	for _, file := range []string{path, folder + "report.dsse.json"} {
		w.Expect(w.conformance(0, "report", "verify", file, "--key", "key.pub")).To(ContainSubstring("Signed by " + signer))
	}

	w.conformance(1, "report", "index", "reports", "--check")
	w.conformance(0, "report", "index", "reports")
	w.conformance(0, "report", "index", "reports", "--check")
	w.Expect(w.read("reports/README.md")).To(ContainSubstring("[acme](" + strings.TrimPrefix(path, "reports/") + ")"))
	w.write("reports/README.md", "My own notes")
	w.Expect(w.conformance(2, "report", "index", "reports")).To(ContainSubstring("not written by this command"))

	w.write(path, strings.Replace(w.read(path), "acme", "acmf", 1))
	w.conformance(1, "report", "verify", path, "--key", "key.pub")
	w.conformance(1, "report", "index", "reports")
	r.Conformant = true
	w.conformance(1, "report", "sign", w.writeReport("forged.json", r), "--key", "key")
}

func TestReportDiff(t *testing.T) {
	w := newWorkspace(t)
	r := w.storedCoreReport()
	good, id := w.writeReport("good.json", r), r.Checks[0].ID
	r.Checks[0].Status, r.Checks[0].Message = report.Fail, rudeText
	r.Conclude()
	bad := w.writeReport("bad.json", r)
	w.Expect(w.conformance(1, "report", "diff", good, bad)).To(And(
		ContainSubstring("Regressions:\n  "+id+": pass -> fail"), ContainSubstring("Profile core: pass -> fail"), Not(ContainSubstring("\x1b"))))
	w.Expect(w.conformance(0, "report", "diff", bad, good)).To(ContainSubstring("Fixes:\n  " + id + ": fail -> pass"))
	w.Expect(w.conformance(0, "report", "diff", bad, bad)).To(ContainSubstring("Regressions: 0. Fixes: 0."))
	r.Checks = nil
	w.Expect(w.conformance(2, "report", "diff", good, w.writeReport("none.json", r))).To(ContainSubstring("no check in common"))
}

func TestRenderShowsAnEditedReportAsItsChecksHaveIt(t *testing.T) {
	w := newWorkspace(t)
	r := w.storedCoreReport()
	r.Conformant, r.Checks[0].Status = true, report.Fail
	w.Expect(w.conformance(0, "report", "render", w.writeReport("report.json", r))).To(And(ContainSubstring("do not follow"), ContainSubstring("**Not conformant.**")))
}
