package chain

import (
	"encoding/json"
	"math"
	"testing"

	. "github.com/onsi/gomega"
)

func TestDepthAsStrangersWriteIt(t *testing.T) {
	for written, want := range map[string]int{
		`3`: 3, `"3"`: 3, `-100`: 0, `"deep"`: 0, `true`: 0, `99999999999999999999`: math.MaxInt32 - 1,
	} {
		NewWithT(t).Expect(Of(map[string]json.RawMessage{"depth": []byte(written)}).Depth).To(Equal(want), written)
	}
}

func FuzzNextIsDeeperAndReadsBack(f *testing.F) {
	f.Add([]byte(`{"depth":"7","maxdepth":8,"correlationid":"c"}`))
	f.Add([]byte(`{"depth":-1,"correlationid":5}`))
	f.Fuzz(func(t *testing.T, event []byte) {
		var extensions map[string]json.RawMessage
		_ = json.Unmarshal(event, &extensions)
		next := Of(extensions).Next("source", "id")
		read := Of(next.Extensions())
		if next.Depth < 1 || next.Correlation == "" || next.Depth < math.MaxInt32 && read != next {
			t.Fatalf("%+v reads back as %+v", next, read)
		}
	})
}
