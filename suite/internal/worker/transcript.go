package worker

import (
	"encoding/gob"
	"errors"
	"io"
	"net"

	"github.com/golang/snappy"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// A Transcript is the exchanges of one check, packed so tightly that the parent can hold those of a whole run.
// It comes in small parts, so that a large one is never in memory twice.
type Transcript [][]byte

// pack writes the parts. It panics, as Unpack does, only on a mistake of ours: one program writes and reads.
func pack(exchanges []*check.Exchange, to io.Writer) {
	compressor := snappy.NewBufferedWriter(to)
	encoder := gob.NewEncoder(compressor)
	for _, e := range exchanges {
		if err := encoder.Encode(e); err != nil {
			panic(err)
		}
	}
	if err := compressor.Close(); err != nil {
		panic(err)
	}
}

// Bytes is the memory that it takes.
func (t Transcript) Bytes() (total int) {
	for _, part := range t {
		total += len(part)
	}
	return total
}

// Unpack returns the exchanges in their order, and uses the transcript up.
func (t Transcript) Unpack() (exchanges []*check.Exchange) {
	parts := net.Buffers(t) // which lets go of each part that has been read
	decoder := gob.NewDecoder(snappy.NewReader(&parts))
	for {
		e := new(check.Exchange)
		if err := decoder.Decode(e); errors.Is(err, io.EOF) {
			return exchanges
		} else if err != nil {
			panic(err)
		}
		exchanges = append(exchanges, e)
	}
}
