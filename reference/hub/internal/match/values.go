package match

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// The library expands numbers, so a schema's are limited and an event's are clamped well beyond that.
	maxSchemaExponent = 400
	maxDataExponent   = 1000
	shortNumber       = 30

	// A step goes through so much of a value.
	textBytesPerStep, digitsPerStep, partsPerStep = 1024, 50, 8
)

// decode gives a value in the form that the library takes.
func decode(v gjson.Result) any {
	switch {
	case v.Type == gjson.Number:
		return clamped(v.Raw)
	case v.IsArray():
		items := make([]any, 0, v.Get("#").Int()) // growing a long list cannot be interrupted
		v.ForEach(func(_, item gjson.Result) bool { items = append(items, decode(item)); return true })
		return items
	case v.IsObject():
		members := map[string]any{}
		v.ForEach(func(name, item gjson.Result) bool { members[name.Str] = decode(item); return true })
		return members
	}
	return v.Value()
}

func clamped(number string) json.Number {
	if len(number) < shortNumber && !strings.ContainsAny(number, "eE") {
		return json.Number(number)
	}
	d := parseDecimal(number)
	d.exponent = max(-maxDataExponent, min(d.exponent, maxDataExponent))
	if len(d.digits) > maxDataExponent {
		d.digits = d.digits[:maxDataExponent] + "1"
	}
	return json.Number(d.String())
}

// partsIn counts the items or members of a value.
func partsIn(value any) int {
	items, _ := value.([]any)
	members, _ := value.(map[string]any)
	return len(items) + len(members)
}

// spendOnSize is for one pass over a value, without the values inside it.
func (v *validation) spendOnSize(value any) {
	v.spend(partsIn(value) / partsPerStep)
	switch value := value.(type) {
	case string:
		v.spend(len(value) / textBytesPerStep)
	case json.Number:
		d := parseDecimal(string(value))
		v.spend(max(len(d.digits), int(d.exponent), -int(d.exponent)) / digitsPerStep)
	case map[string]any:
		for name := range value {
			v.spendOnSize(name)
		}
	}
}

// A set holds values by their spelling.
type set map[string]bool

func (v *validation) setOf(values []any) set {
	v.spend(len(values))
	spellings := set{}
	for _, value := range values {
		spellings[string(v.spell(nil, value))] = true
	}
	return spellings
}

// spell adds a text that is the same for equal values, and only for those.
func (v *validation) spell(text []byte, value any) []byte {
	v.spendOnSize(value)
	switch value := value.(type) {
	case string:
		text = fmt.Appendf(text, `"%d:`, len(value))
		return append(text, value...) // fmt would copy a long text twice
	case json.Number:
		return fmt.Appendf(text, "#%s,", parseDecimal(string(value)))
	case []any:
		v.spend(len(value))
		text = fmt.Appendf(text, "[%d:", len(value))
		for _, item := range value {
			text = v.spell(text, item)
		}
		return text
	case map[string]any:
		var namesAndValues []any
		for _, name := range slices.Sorted(maps.Keys(value)) {
			namesAndValues = append(namesAndValues, name, value[name])
		}
		return v.spell(append(text, '{'), namesAndValues)
	}
	return fmt.Append(text, value)
}
