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

func TestTheLowestLimitOnTheWayHolds(t *testing.T) {
	for _, c := range []struct {
		inherited, limit, want int
		allowed                bool
	}{{0, 3, 3, true}, {0, 2, 2, false}, {2, 8, 2, false}, {8, 3, 3, true}} {
		link, allowed := Link{Depth: 3, MaxDepth: c.inherited}.Within(c.limit)
		if link.MaxDepth != c.want || allowed != c.allowed {
			t.Errorf("%+v gives %d, %v", c, link.MaxDepth, allowed)
		}
	}
}

// A run that is repeated after an upgrade must not emit its events a second time.
func TestAnEventIDNeverChanges(t *testing.T) {
	id := Link{}.Next("github", "42").EventID("sub_1", "a.b", `say "ü"`, 2)
	NewWithT(t).Expect(id).To(Equal("89ec96c1cc6968aea86a9d6d23cd9f736024d403cc9025b62128cb7df41ea3a1"))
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
