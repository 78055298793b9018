package match

import (
	"encoding/json"
	"regexp"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// A step takes about a microsecond, as so many instructions of a pattern do.
const instructionsPerStep = 32

// A budget counts, before a validation, the most steps that it could take. The validator cannot be
// interrupted, and a short schema can make it run for years. Counting gives the same answer on every replica.
type budget struct {
	left, depth int
	widths      map[*regexp.Regexp]int
}

// fits reports whether validating the value takes at most so many steps.
func (s *schema) fits(value any, steps int) bool {
	b := &budget{left: steps, widths: s.widths}
	return b.spend(value, s.root)
}

// spend applies each subschema to the value, and reports whether the budget has lasted.
func (b *budget) spend(value any, schemas ...*jsonschema.Schema) bool {
	for _, s := range schemas {
		if s != nil && b.left >= 0 {
			b.depth++
			b.spendOn(value, unwrapped(s))
			b.depth--
		}
	}
	return b.left >= 0
}

func (b *budget) spendOn(value any, s *jsonschema.Schema) {
	b.left -= 1 + (len(s.Properties)+len(s.Required)+len(s.DependentRequired))/8
	b.left -= b.depth * b.depth / 256 // an error spells out the way to its subschema, by adding one part after another
	if len(s.Extensions) > 0 {        // an enum or a const, which spells the value out to look it up
		b.left -= 2 * (weight(value) - 1)
	}
	switch value := value.(type) {
	case string:
		b.left -= weight(value) - 1
		b.spendOnPattern(s.Pattern, value)
	case json.Number:
		b.left -= weight(value) - 1
	case []any:
		b.spendOnItems(value, s)
	case map[string]any:
		b.spendOnMembers(value, s)
		b.spend(value, dependents(s)...)
	}
	b.spend(value, inPlace(s)...)
}

func (b *budget) spendOnPattern(pattern *regexp.Regexp, text string) {
	b.left -= len(text) * b.widths[pattern] / instructionsPerStep
}

func (b *budget) spendOnItems(items []any, s *jsonschema.Schema) {
	b.left -= len(items) / 8
	if s.UniqueItems {
		const comparedInPairs = 20 // a longer array is hashed
		b.left -= weight(items)
		if len(items) <= comparedInPairs {
			b.left -= weight(items) * len(items) / 4
		}
	}
	for i, item := range items {
		own := s.Items2020
		if i < len(s.PrefixItems) {
			own = s.PrefixItems[i]
		}
		b.spend(item, own, s.Contains, s.UnevaluatedItems)
	}
}

func (b *budget) spendOnMembers(members map[string]any, s *jsonschema.Schema) {
	b.left -= len(members) / 8
	for name, member := range members {
		own, named := s.Properties[name]
		if !named {
			own, _ = s.AdditionalProperties.(*jsonschema.Schema)
		}
		for pattern, patterned := range s.PatternProperties {
			b.left--
			b.spendOnPattern(pattern, name)
			if b.left < 0 {
				return
			}
			if pattern.MatchString(name) {
				b.spend(member, patterned)
			}
		}
		b.spend(name, s.PropertyNames)
		b.spend(member, own, s.UnevaluatedProperties)
	}
}

// weight is the cost of hashing or comparing a value. The validator spells a number out, whatever its exponent.
func weight(value any) int {
	total := 1
	switch value := value.(type) {
	case string:
		total += len(value) / 1024
	case json.Number:
		d := parseDecimal(string(value))
		total += (len(d.digits) + int(max(d.exponent, -d.exponent))) / 50
	case []any:
		for _, item := range value {
			total += weight(item)
		}
	case map[string]any:
		for _, member := range value {
			total += weight(member)
		}
	}
	return total
}
