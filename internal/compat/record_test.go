package compat

import (
	"crypto/rand"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/internal/version"
)

var record = flag.Bool("record", false, "write the folder of testdata for the release that is checked out")

func TestRecord(t *testing.T) {
	if !*record {
		t.Skip("it runs only with -record")
	}
	release := t.TempDir()
	writeLines(t, filepath.Join(release, "api.txt"), recordAPI(t))
	writeLines(t, filepath.Join(release, "commands.txt"), recordCommands(t))
	writeLines(t, filepath.Join(release, "names.txt"), names(t))
	recordReports(t, release)
	recordOperatorToken(t, release)
	recordBridges(t, release)
	recordLaterBridges(t, release)
	recordSite(t, release)

	random := rand.Reader
	rand.Reader = &counter{}
	defer func() { rand.Reader = random }()
	recordSQLite(t, release)
	recordPostgreSQL(t, filepath.Join(release, "postgresql"))

	check(t, filepath.WalkDir(release, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".lock") {
			return os.Remove(path)
		}
		return err
	}))
	// CopyFS overwrites nothing, so a release that was recorded stays as it is.
	check(t, os.CopyFS(filepath.Join("testdata", version.Release), os.DirFS(release)))
}

func writeLines(t *testing.T, path string, lines []string) {
	write(t, path, strings.TrimSpace(strings.Join(lines, "\n"))+"\n")
}

// A counter stands in for randomness, so that nobody takes a sample's token for a real one.
type counter struct{ reads atomic.Int64 }

func (c *counter) Read(p []byte) (int, error) {
	n := c.reads.Add(1)
	for i := len(p) - 1; i >= 0; i-- {
		p[i] = byte(n % 32) // rand.Text uses five bits of each byte
		n /= 32
	}
	return len(p), nil
}

func recordSQLite(t *testing.T, release string) {
	folder := filepath.Join(release, "sqlite")
	h := startHub(t, filepath.Join(folder, "hub.db"))
	contents := fill(h, folder)
	recordWatcher(h, release)
	h.stop()

	// The event comes after a restart, so that no wait of the watcher is left to take a wake for it.
	h = startHub(t, filepath.Join(folder, "hub.db"))
	h.must("POST /events", `{"id": "task-1", "type": "task.created", "data": {"title": "`+missedTask+`"}}`)
	h.stop()
	recordAnswers(startHub(t, filepath.Join(copyOf(t, folder), "hub.db")), contents, folder)
}

func recordPostgreSQL(t *testing.T, folder string) {
	database := pgtest.Database(t)
	h := startHub(t, database)
	contents := fill(h, folder)
	h.stop()
	// A hub that finds another server's mark goes on from a position that depends on the time.
	pgtest.Exec(t, database, `UPDATE wake_log SET server = ''`)
	pgDump := exec.Command(pgtest.Program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", database)
	dump, err := pgDump.Output()
	check(t, err)
	// Only psql knows the lines with a backslash, and the settings depend on the server's version.
	notNeeded := regexp.MustCompile(`(?m)^(\\.*|--.*|SET .*|)\n`)
	write(t, filepath.Join(folder, "hub.sql"), notNeeded.ReplaceAllString(string(dump), ""))
	recordAnswers(startHub(t, database), contents, folder)
}

// recordSoak dates the soak back to the hub's clock, so that it is a week old from the first day.
func recordSoak(h *testHub, folder string) {
	file := filepath.Join(h.t.TempDir(), "soak.json")
	u := user{t: h.t, home: filepath.Dir(file)}
	u.run(0, "conformance", "soak", "start", "--state", file, "--hub", h.url, "--token", operatorToken)
	saved := read(h.t, file)
	started := decode[struct{ Started string }](h.t, saved).Started
	moved := strings.NewReplacer(started, sampleTime.Format(time.RFC3339), h.url, hubURL).Replace(saved)
	write(h.t, filepath.Join(folder, "soak.json"), moved)
}
