package sqlstore

import "github.com/wakespec/wakespec/reference/hub"

// bulkBytes is where a read begins to count as large.
const bulkBytes = 256 << 10

// A readSize counts the bytes of one read, and makes a large one wait for a place. SQLite copies on the caller's
// processor, and while all of those are busy, Go looks for other requests only every 10 ms.
type readSize struct {
	bulk   chan struct{}
	bytes  int
	placed bool
}

// add counts a row, and reports whether the batch is full.
func (r *readSize) add(bytes int) (full bool) {
	r.bytes += bytes
	if r.bulk != nil && !r.placed && r.bytes >= bulkBytes {
		r.bulk <- struct{}{}
		r.placed = true
	}
	return r.bytes >= hub.BatchBytes
}

func (r *readSize) end() {
	if r.placed {
		<-r.bulk
	}
}
