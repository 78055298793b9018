package runner

import (
	"sync"
	"sync/atomic"
)

// Beyond these, work is done at once. A run against the reference holds about 500 transcripts of 8 MB in all.
const maxBacklog, maxBacklogBytes = 2000, 32 << 20

// A backlog holds work that no check waits for until a processor is free for it. The checks that run together keep
// two busy, and those that run alone only one.
type backlog struct {
	jobs  chan func()
	bytes atomic.Int64
	open  sync.WaitGroup
}

func newBacklog() *backlog { return &backlog{jobs: make(chan func(), maxBacklog)} }

// add takes a job that holds so many bytes.
func (b *backlog) add(bytes int, work func()) {
	b.open.Add(1)
	job := func() {
		defer b.open.Done()
		defer b.bytes.Add(-int64(bytes))
		work()
	}
	if b.bytes.Add(int64(bytes)) > maxBacklogBytes {
		job()
		return
	}
	select {
	case b.jobs <- job:
	default:
		job()
	}
}

// give lets so many more processors work on the backlog, until it is closed.
func (b *backlog) give(processors int) {
	for range processors {
		go func() {
			for job := range b.jobs {
				job()
			}
		}()
	}
}

// finish helps until all the work is done. No job is added meanwhile.
func (b *backlog) finish() {
	for {
		select {
		case job := <-b.jobs:
			job()
		default:
			b.open.Wait()
			return
		}
	}
}

func (b *backlog) close() {
	b.finish()
	close(b.jobs)
}
