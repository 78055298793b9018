package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

func eachDatabase(t *testing.T, test func(t *testing.T, g *WithT, location string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, NewWithT(t), newFile(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, NewWithT(t), pgtest.Database(t)) })
}

func TestStateAndClockSurviveARestart(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, g *WithT, location string) {
		s := open(t, location)
		first := add(g, s, event("1"))
		g.Expect(s.CreateSubscription(ctx, fullSubscription())).To(Succeed())
		g.Expect(s.Advance(ctx, 1000*time.Hour)).To(Succeed())
		g.Expect(s.Close()).To(Succeed())
		g.Expect(s.CreateKey(ctx, hub.Key{ID: "late"})).NotTo(Succeed())

		s = open(t, location)
		g.Expect(s.Events(ctx, []hub.Seq{1})).To(Equal([]hub.Event{first}))
		g.Expect(s.Subscription(ctx, "sub_1")).To(Equal(fullSubscription()))
		g.Expect(s.Now()).To(BeTemporally("~", time.Now().Add(1000*time.Hour), time.Hour))
	})
}

// Not parallel: it gives the dialects one more migration for a moment.
func TestMigrationsRunOnceAndANewerSchemaIsRefused(t *testing.T) {
	eachDatabase(t, func(t *testing.T, g *WithT, location string) {
		s := open(t, location)
		add(g, s, event("1"))
		g.Expect(s.Close()).To(Succeed())

		released := [2]dialect{sqliteDialect, postgresDialect}
		plan := func(next ...string) {
			sqliteDialect.migrations, postgresDialect.migrations = slices.Concat(released[0].migrations, next), slices.Concat(released[1].migrations, next)
		}
		defer plan()
		const addColumn = `ALTER TABLE wake_log ADD COLUMN added integer DEFAULT 7`
		plan(addColumn + `; a mistake`)
		g.Expect(Open(ctx, location, Options{})).Error().To(HaveOccurred())
		plan(addColumn)
		for range 2 {
			s, added := open(t, location), 0
			g.Expect(s.readRow(ctx, `SELECT added + head FROM wake_log`, nil, &added)).To(Succeed())
			g.Expect(added).To(Equal(8))
			g.Expect(s.Close()).To(Succeed())
		}
		plan()
		g.Expect(Open(ctx, location, Options{})).Error().To(MatchError(ContainSubstring("use a newer wake")))
	})
}

func TestUnusableFilesAreLeftUntouched(t *testing.T) {
	t.Parallel()
	g, template := NewWithT(t), newFile(t)
	s := open(t, template)
	for i := range 20 {
		e := event(fmt.Sprint(i))
		e.JSON = bytes.Repeat([]byte("x"), 3000)
		add(g, s, e)
	}
	g.Expect(s.Close()).To(Succeed())
	good := must(os.ReadFile(template))
	after := func(content []byte, statements string) []byte {
		file := filepath.Join(t.TempDir(), "edited.db")
		g.Expect(os.WriteFile(file, content, 0o600)).To(Succeed())
		db := must(sql.Open("sqlite", file))
		must(db.Exec(statements))
		g.Expect(db.Close()).To(Succeed())
		return must(os.ReadFile(file))
	}
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"text":         {[]byte("my notes"), "not a SQLite database"},
		"foreign":      {after(nil, `CREATE TABLE recipes (name)`), "another program's"},
		"newer":        {after(good, `PRAGMA user_version = 99`), "schema version 99"},
		"cut short":    {good[:len(good)/2], "damaged"},
		"overwritten":  {slices.Concat(good[:len(good)-5*4096], bytes.Repeat([]byte{0xff}, 4096), good[len(good)-4*4096:]), "damaged"},
		"table gone":   {after(good, `DROP TABLE wake_keys`), "damaged"},
		"tail deleted": {after(good, `DELETE FROM wake_events WHERE seq = 20`), "events are missing"},
	} {
		file := newFile(t)
		g.Expect(os.WriteFile(file, c.content, 0o600)).To(Succeed())
		g.Expect(Open(ctx, file, Options{})).Error().To(MatchError(And(ContainSubstring(c.want), ContainSubstring(file))), name)
		g.Expect(bytes.Equal(must(os.ReadFile(file)), c.content)).To(BeTrue(), name)
		g.Expect(file+"-wal").NotTo(BeAnExistingFile(), name)
	}
	g.Expect(Open(ctx, t.TempDir(), Options{})).Error().To(MatchError(ContainSubstring("folder")))
}

func TestAFileHasOneHubAndIsPrivate(t *testing.T) {
	t.Parallel()
	g, file, link := NewWithT(t), newFile(t), filepath.Join(t.TempDir(), "link.db")
	g.Expect(os.WriteFile(file, nil, 0o644)).To(Succeed())
	s := open(t, file)
	g.Expect(os.Stat(file)).To(HaveField("Mode()", os.FileMode(0o600)))
	g.Expect(os.Symlink(file, link)).To(Succeed())
	g.Expect(Open(ctx, link, Options{})).Error().To(MatchError(ContainSubstring("in use by another hub")))
	var synchronous int
	g.Expect(s.write(ctx, func(t *transaction) error { return t.row(`PRAGMA synchronous`, nil, &synchronous) })).To(Succeed())
	g.Expect(synchronous).To(Equal(2), "FULL")
}

func TestAFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, g *WithT, location string) {
		s := open(t, location)
		add(g, s, event("before"))
		makeRoom := func() {} // SQLite's limit ends with the connection that failed
		if s.cluster == nil {
			g.Expect(s.write(ctx, func(t *transaction) error { return t.row(`PRAGMA max_page_count = 1`, nil, new(int)) })).To(Succeed())
		} else {
			pgtest.Exec(t, location, `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
				CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON wake_events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION no_room()`)
			makeRoom = func() { pgtest.Exec(t, location, `DROP TRIGGER no_room ON wake_events`) }
		}
		large := event("large")
		large.JSON = bytes.Repeat([]byte("x"), 100_000)
		_, added, err := s.Append(ctx, large)
		g.Expect(err).To(MatchError(hub.ErrFull))
		g.Expect(added).To(BeFalse())
		g.Expect(must(s.Scan(ctx, hub.Query{Limit: 9})).Events).To(HaveLen(1))
		makeRoom()
		g.Expect(add(g, s, large).Seq).To(BeEquivalentTo(2))
	})
}

func TestForeignTablesAreRefused(t *testing.T) {
	t.Parallel()
	g, url := NewWithT(t), pgtest.Database(t)
	pgtest.Exec(t, url, `CREATE TABLE wake_events (theirs text)`)
	g.Expect(Open(ctx, url, Options{})).Error().To(MatchError(ContainSubstring("another program's")))
	pgtest.Exec(t, url, `SELECT theirs FROM wake_events; CREATE TABLE wake_schema ()`) // nothing of ours was left
}

func TestReplicasRecoverFromALostDatabase(t *testing.T) {
	t.Parallel()
	g, url, other := NewWithT(t), pgtest.Database(t), pgtest.Database(t)
	a, b := open(t, url), open(t, url)
	var leaders, terms atomic.Int32
	running, stop := context.WithCancel(ctx)
	defer stop()
	for _, s := range []*Store{a, b} {
		go func() {
			for ok := true; ok; ok = delay.Sleep(running, pollEvery) {
				_ = s.Lead(running, func(term context.Context) { leaders.Add(1); terms.Add(1); <-term.Done(); leaders.Add(-1) })
			}
		}()
	}
	add(g, a, event("before"))
	awaitListening(g, b)
	g.Eventually(leaders.Load).Should(BeEquivalentTo(1))
	g.Consistently(terms.Load, 2*pollEvery).Should(BeEquivalentTo(1))
	g.Expect(a.Advance(ctx, 1000*time.Hour)).To(Succeed())
	g.Expect(b.Now()).To(BeTemporally(">", time.Now().Add(999*time.Hour)))

	name, _, _ := strings.Cut(filepath.Base(url), "?")
	pgtest.Exec(t, other, `ALTER DATABASE `+name+` ALLOW_CONNECTIONS false`)
	g.Eventually(func() int32 {
		pgtest.Exec(t, other, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '`+name+`'`)
		return leaders.Load()
	}).WithPolling(pollEvery / 2).Should(BeZero())
	_, added, err := a.Append(ctx, event("during"))
	g.Expect(err).To(HaveOccurred())
	g.Expect(added).To(BeFalse())

	heard := watch(b)
	pgtest.Exec(t, other, `ALTER DATABASE `+name+` ALLOW_CONNECTIONS true`)
	g.Expect(add(g, a, event("after")).Seq).To(BeEquivalentTo(2))
	g.Eventually(heard).Should(ContainElements(HaveField("Unknown", true), HaveField("Head", hub.Seq(2))))
	g.Eventually(leaders.Load).Should(BeEquivalentTo(1))
}

func TestThePollFindsEventsThatNobodyAnnounced(t *testing.T) {
	t.Parallel()
	g, url := NewWithT(t), pgtest.Database(t)
	heard := watch(open(t, url))
	pgtest.Exec(t, url, `INSERT INTO wake_events VALUES (1, 'i', 'i', 't', 's', NULL, 0, '{}'); UPDATE wake_log SET head = 1`)
	g.Eventually(heard).Should(ContainElement(HaveField("Head", hub.Seq(1))))
}

func TestALogWithAGapIsTrimmedAndOpens(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, g *WithT, location string) {
		source, backup := newFile(t), newFile(t)
		s := open(t, source)
		add(g, s, event("1"))
		g.Expect(s.Close()).To(Succeed())
		g.Expect(Backup(ctx, source, backup)).To(Succeed())
		g.Expect(Restore(ctx, backup, location)).To(BeEmpty())
		s = open(t, location)
		young := event("2")
		young.Received = epoch.Add(time.Hour)
		young = add(g, s, young)
		g.Expect(s.Trim(ctx, epoch.Add(time.Minute))).To(Succeed())
		g.Expect(bounds(s)).To(Equal([2]hub.Seq{1, young.Seq}))
		g.Expect(s.Close()).To(Succeed())
		g.Expect(bounds(open(t, location))).To(Equal([2]hub.Seq{1, young.Seq}))
	})
}

func TestABurstOfChangesIsAnnouncedOneByOne(t *testing.T) {
	t.Parallel()
	g, url := NewWithT(t), pgtest.Database(t)
	a, b := open(t, url), open(t, url)
	awaitListening(g, b)
	heard := watch(b)
	g.Expect(a.write(ctx, func(t *transaction) error {
		for i := range 3 * maxAnnounced {
			t.changes = append(t.changes, hub.Change{Subscription: fmt.Sprint(i)})
		}
		return nil
	})).To(Succeed())
	g.Eventually(heard).Should(ContainElement(hub.Change{Subscription: fmt.Sprint(3*maxAnnounced - 1)}))
}

func TestAQueryOnPostgreSQLKeepsToItsCallersDeadline(t *testing.T) {
	t.Parallel()
	g, s := NewWithT(t), open(t, pgtest.Database(t))
	soon, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	g.Expect(s.readRow(soon, `SELECT 1 FROM pg_sleep(10)`, nil, new(int))).To(MatchError(context.DeadlineExceeded))
}

func TestBackupsMayOverlapAndRestoreADamagedFile(t *testing.T) {
	g, folder := NewWithT(t), t.TempDir()
	live, backup := filepath.Join(folder, "live.db"), filepath.Join(folder, "backup")
	add(g, open(t, live), event("kept"))
	g.Expect(os.WriteFile(backup+".draft", []byte("mine"), 0o600)).To(Succeed())
	together(4, 4, func(int) {
		if err := Backup(t.Context(), live, backup); err != nil {
			t.Error(err)
		}
	})
	g.Expect(filepath.Glob(backup + ".*")).To(ConsistOf(backup + ".draft"))

	damaged := filepath.Join(folder, "damaged.db")
	g.Expect(os.WriteFile(damaged, []byte("what is left of a database"), 0o600)).To(Succeed())
	_, err := Restore(t.Context(), damaged, filepath.Join(folder, "new.db"))
	g.Expect(err).To(MatchError(And(ContainSubstring("damaged"), Not(ContainSubstring("from a backup")))))

	kept := must(Restore(t.Context(), backup, damaged))
	g.Expect(os.ReadFile(kept)).To(BeEquivalentTo("what is left of a database"))
	batch := must(open(t, damaged).Scan(t.Context(), hub.Query{Limit: 10}))
	g.Expect(batch.Events).To(ConsistOf(HaveField("ID", "kept")))
}
