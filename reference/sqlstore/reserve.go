package sqlstore

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/wakespec/wakespec/reference/hub"
)

const (
	// The reserve is a quarter of the disk's free space, within these bounds.
	leastReserve, mostReserve = 1 << 20, 24 << 20
	pageBytes                 = 4096
)

// A reserve is an empty file beside a SQLite database. When the disk is full, its space lets acks, deletions and
// a clean stop go on, while new events are refused.
type reserve struct {
	file  string
	bytes int64
	// spent is set from when the disk was full until there is room again.
	spent atomic.Bool
}

// plan takes up the reserve that a killed hub has left, which the start may need, and chooses a size.
func (r *reserve) plan(database string) {
	r.file = database + ".reserve"
	r.release()
	r.bytes = min(max(freeBytes(filepath.Dir(r.file))/4, leastReserve), mostReserve)
}

// checkpointPages keeps the write-ahead log so short that the reserve has room for merging it into the database.
func (r *reserve) checkpointPages() int64 { return r.bytes * 2 / 3 / pageBytes }

func (r *reserve) release() {
	_ = os.Remove(r.file) // there may be none
	r.spent.Store(true)
}

func (r *reserve) fits() bool { return freeBytes(filepath.Dir(r.file)) >= 2*r.bytes }

// renew makes the reserve again, if the disk has room for it and as much again.
func (r *reserve) renew() {
	if r.spent.Load() && r.fits() {
		allocate(r.file, r.bytes)
		r.spent.Store(false)
	}
}

// Full reports whether the disk is full, so that new events are refused or soon will be.
// Of PostgreSQL's disk it knows only once a write has failed.
func (s *Store) Full() bool {
	if s.cluster != nil {
		return s.reserve.spent.Load()
	}
	if s.reserve.spent.Load() {
		return !s.reserve.fits()
	}
	return freeBytes(filepath.Dir(s.reserve.file)) < 16*pageBytes
}

// useReserve makes room for the writes that have failed on a full disk, and reports whether they can be tried again.
func (s *Store) useReserve() bool {
	if s.cluster != nil {
		s.reserve.spent.Store(true)
		return false
	}
	s.reserve.release()
	// The log then begins again, in the space that it has. If this fails, so will the writes.
	_, _ = s.writer.ExecContext(context.Background(), `PRAGMA wal_checkpoint(RESTART)`)
	return true
}

// roomToGrow refuses a write that adds so many bytes, while the reserve is spent and no deletion has freed pages.
func (s *Store) roomToGrow(t *transaction, bytes int) error {
	if s.cluster != nil {
		return nil
	}
	refusal := func() error { return fmt.Errorf("%w: the disk has no room", hub.ErrFull) }
	if t.onFullDisk {
		return refusal()
	}
	if s.reserve.renew(); !s.reserve.spent.Load() {
		return nil
	}
	var freePages int
	if err := t.row(`PRAGMA freelist_count`, nil, &freePages); err != nil {
		return err
	}
	if freePages*pageBytes < 2*bytes+leastReserve/4 {
		return refusal()
	}
	return nil
}
