package pgtest

import (
	"fmt"
	"os"
	"testing"
	"time"
)

// A Pair is a primary of its own, and a standby that follows it by streaming replication.
type Pair struct {
	t                testing.TB
	primary, standby server
}

// NewPair starts both. They end with the test.
func NewPair(t testing.TB) *Pair {
	t.Helper()
	p := &Pair{t: t}
	t.Cleanup(p.primary.stop)
	t.Cleanup(p.standby.stop)
	require(t, p.primary.start())
	folder, err := os.MkdirTemp("", "wake-pgtest-")
	require(t, err)
	p.standby.bin, p.standby.folder = p.primary.bin, folder
	clone, err := p.standby.command("pg_basebackup", "-D", "data", "-d", p.primary.url("postgres"),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	require(t, err)
	if output, err := clone.CombinedOutput(); err != nil {
		t.Fatalf("pg_basebackup: %v\n%s", err, output)
	}
	require(t, p.standby.serve())
	return p
}

// URL names both, so that a client finds whichever is the primary.
func (p *Pair) URL() string {
	return fmt.Sprintf("postgres://wake@%s,%s/postgres?sslmode=disable", p.primary.address, p.standby.address)
}

// Lag lets the standby catch up until a query gives it a row, and then cuts it off.
func (p *Pair) Lag(caughtUp string) {
	p.t.Helper()
	standby := p.standby.url("postgres")
	p.await(standby, caughtUp)
	Exec(p.t, standby, `ALTER SYSTEM SET primary_conninfo = ''`)
	Exec(p.t, standby, `SELECT pg_reload_conf()`)
	p.await(standby, `SELECT WHERE NOT EXISTS (SELECT FROM pg_stat_wal_receiver)`)
}

func (p *Pair) await(url, query string) {
	p.t.Helper()
	// A division by zero is the simplest way to learn that there is no row yet.
	err := execute(url, `SELECT 1 / count(*) FROM (`+query+`) found`)
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
		err = execute(url, `SELECT 1 / count(*) FROM (`+query+`) found`)
	}
	require(p.t, err)
}

// FailOver kills the primary, and promotes the standby.
func (p *Pair) FailOver() {
	p.t.Helper()
	p.primary.stop()
	Exec(p.t, p.standby.url("postgres"), `SELECT pg_promote()`)
}
