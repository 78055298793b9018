package hub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// raw is JSON that is sent exactly as it is written.
func raw(text string) json.RawMessage { return json.RawMessage(text) }

func sortedMembers[V any](members map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if !yield(name, members[name]) {
				return
			}
		}
	}
}

// beJSON matches the same JSON value: numbers by value with every digit, and objects in any order.
func beJSON(want any) types.GomegaMatcher { return jsonMatcher(want, false) }

// haveJSON is beJSON, except that objects may have further members.
func haveJSON(want any) types.GomegaMatcher { return jsonMatcher(want, true) }

func jsonMatcher(want any, further bool) types.GomegaMatcher {
	wanted, _ := json.Marshal(want)
	return check.Matcher(abridged(wanted, 0), func(got json.RawMessage) (bool, string) {
		if got == nil {
			return false, "nothing"
		}
		differs := 0
		for differs < min(len(got), len(wanted)) && got[differs] == wanted[differs] {
			differs++
		}
		return sameJSON(parse(wanted), parse(got), further), abridged(got, differs)
	})
}

// abridged shows a long text around one byte. It serves for data that the check made, which holds no secret.
func abridged(text []byte, around int) string {
	const shown = 600
	if len(text) <= shown {
		return string(text)
	}
	from := max(0, min(around-shown/2, len(text)-shown))
	return fmt.Sprintf("%d bytes, from byte %d on: %s…", len(text), from, strings.ToValidUTF8(string(text[from:from+shown]), ""))
}

func parse(text []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value)
	return value
}

func sameJSON(want, got any, further bool) bool {
	switch want := want.(type) {
	case json.Number:
		got, ok := got.(json.Number)
		return ok && sameNumber(want, got)
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(want, got, func(w, g any) bool { return sameJSON(w, g, further) })
	case object:
		got, ok := got.(object)
		if !ok || !further && len(got) != len(want) {
			return false
		}
		for name, value := range want {
			if other, has := got[name]; !has || !sameJSON(value, other, further) {
				return false
			}
		}
		return true
	}
	return want == got
}

func sameNumber(a, b json.Number) bool {
	// Unlike a big.Rat, a big.Float does not spell out an exponent that a hub made huge.
	const bits = 512
	x, _, errX := big.ParseFloat(a.String(), 10, bits, big.ToNearestEven)
	y, _, errY := big.ParseFloat(b.String(), 10, bits, big.ToNearestEven)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
