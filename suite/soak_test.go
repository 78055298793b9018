package suite_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestASoakCountsOnlyTimeThatBothClocksSaw(t *testing.T) {
	t.Parallel()
	const eightDays = 8 * 24 * time.Hour
	reference := newReference(t, hub.Config{})
	var ahead atomic.Int64
	var losing atomic.Bool
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(time.Duration(ahead.Load())).UTC().Format(http.TimeFormat))
		if losing.Load() && strings.HasSuffix(r.URL.Path, "/events") && !r.URL.Query().Has("after") {
			r.URL.RawQuery += "&after=1"
		}
		reference.ServeHTTP(w, r)
	}))
	file := filepath.Join(t.TempDir(), "soak.json")
	if err := suite.StartSoak(t.Context(), target, file); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the state file has the mode %v", info.Mode())
	}
	if err := suite.StartSoak(t.Context(), target, file); err == nil {
		t.Error("a second start replaced the first one's state")
	}
	verify := func(status report.Status, evidence report.Evidence, message string) {
		t.Helper()
		result := run(t, suite.Config{Hub: target, SoakFile: file, Focus: "week/soak"})
		if result.Checks[0].Status != status || result.WeekEvidence != evidence {
			t.Errorf("%s on the evidence %s, want %s on %s", result.Checks[0].Status, result.WeekEvidence, status, evidence)
		}
		expectText(t, result.Checks[0].Message, message)
	}
	verify(report.Error, report.NoEvidence, "less than seven days is not a week")

	// As an editor on Windows would save it.
	state, _ := os.ReadFile(file)
	earlier := regexp.MustCompile(`"started": "[^"]*"`).ReplaceAllString(string(state), `"started": "`+time.Now().Add(-eightDays).Format(time.RFC3339)+`"`)
	if err := os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(earlier, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	verify(report.Error, report.NoEvidence, "only 0 days")

	ahead.Store(int64(eightDays + time.Hour))
	verify(report.Pass, report.Soak, "after 8 days")
	losing.Store(true)
	verify(report.Fail, report.NoEvidence, "24 events")

	if err := suite.EndSoak(t.Context(), target, file); err != nil {
		t.Fatal(err)
	}
	expectEmptyLists(t, reference)
}

func TestASoakStateThatCannotBeReadIsNamed(t *testing.T) {
	for content, want := range map[string]string{`{"format": 2}`: "has format 2", `[`: "is not a soak state", `{"format": 1}`: "it lacks"} {
		file := filepath.Join(t.TempDir(), "soak.json")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := suite.SoakHub(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", content, err, want)
		}
	}
}
