package worker

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"

	"github.com/golang/snappy"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// A Transcript is the exchanges of one check, packed so tightly that the parent can hold those of a whole run.
type Transcript []byte

// pack panics, as Unpack does, only on a mistake of ours: one program writes and reads, in memory.
func pack(exchanges []*check.Exchange) Transcript {
	var packed bytes.Buffer
	compressor := snappy.NewBufferedWriter(&packed)
	encoder := gob.NewEncoder(compressor)
	for _, e := range exchanges {
		if err := encoder.Encode(e); err != nil {
			panic(err)
		}
	}
	if err := compressor.Close(); err != nil {
		panic(err)
	}
	return packed.Bytes()
}

// Unpack returns the exchanges in their order.
func (t Transcript) Unpack() (exchanges []*check.Exchange) {
	decoder := gob.NewDecoder(snappy.NewReader(bytes.NewReader(t)))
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
