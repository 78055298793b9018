package hubrig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// BeJSON matches the same JSON value: numbers by value with every digit, and objects in any order.
func BeJSON(want any) types.GomegaMatcher { return jsonMatcher(want, false) }

// HaveJSON is beJSON, except that objects may have further members.
func HaveJSON(want any) types.GomegaMatcher { return jsonMatcher(want, true) }

func jsonMatcher(want any, further bool) types.GomegaMatcher {
	wanted, _ := json.Marshal(want)
	return check.Matcher(Abridged(wanted, 0), func(got json.RawMessage) (bool, string) {
		if got == nil {
			return false, "nothing"
		}
		differs := 0
		for differs < min(len(got), len(wanted)) && got[differs] == wanted[differs] {
			differs++
		}
		return sameJSON(parse(wanted), parse(got), further), Abridged(got, differs)
	})
}

// Abridged shows a long text around one byte. It serves for data that the check made, which holds no secret.
func Abridged(text []byte, around int) string {
	const shown = 600
	if len(text) <= shown {
		return string(text)
	}
	from := max(0, min(around-shown/2, len(text)-shown))
	return fmt.Sprintf("%d bytes, from byte %d on: %s…", len(text), from,
		strings.ToValidUTF8(string(text[from:from+shown]), ""))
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
	case Object:
		got, ok := got.(Object)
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
