package sized

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

func TestTheCountIsThatOfWhatIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		c := New[int](100)
		key := rapid.StringMatching("[a-h]")
		t.Repeat(map[string]func(*rapid.T){
			"keep": func(t *rapid.T) {
				k, bytes := key.Draw(t, "key"), rapid.IntRange(1, 60).Draw(t, "bytes")
				want, kept := c.Get(k)
				if !kept {
					want = bytes
				}
				g.Expect(c.Keep(k, bytes, bytes)).To(Equal(want))
			},
			"take":  func(t *rapid.T) { c.Take(key.Draw(t, "key")) },
			"clear": func(*rapid.T) { c.Clear() },
			"": func(*rapid.T) {
				total := 0
				for _, e := range c.entries {
					total += e.value
				}
				g.Expect(c.bytes).To(Equal(total))
			},
		})
	})
}

func TestLargeValuesPushOutEachOtherAndNoSmallOne(t *testing.T) {
	g := NewWithT(t)
	c := New[int](1000)
	c.Keep("small", 0, 10)
	for i := range 100 {
		c.Keep(fmt.Sprint(i), i, 300)
		g.Expect(c.bytes).To(BeNumerically("<=", 1000))
	}
	g.Expect(c.entries).To(SatisfyAll(HaveKey("small"), HaveKey("99")))
}
