package match

import (
	"encoding/json"
	"regexp"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

const (
	// A step takes about a microsecond, as so many instructions of a pattern do.
	instructionsPerStep = 32
	// keptPrice is that of a step whose error the validator may keep until the end, along with those of all its
	// siblings. It bounds their memory.
	keptPrice = 8
)

// A budget counts, before a validation, the most steps that it could take. The validator cannot be
// interrupted, and a short schema can make it run for years. Counting gives the same answer on every replica.
type budget struct {
	left, price int
	widths      map[*regexp.Regexp]int
}

func (s *schema) budget(steps int) *budget { return &budget{left: steps, price: 1, widths: s.widths} }

func (b *budget) spend(s *jsonschema.Schema, value any) bool {
	if s == nil {
		return true
	}
	b.left -= b.price + (len(s.Properties)+len(s.Required)+len(s.DependentRequired))/8
	if b.left < 0 {
		return false
	}
	if s.Extensions["enum"] != nil || s.Extensions["const"] != nil {
		b.left -= 2 * (weight(value) - 1)
	}
	if n := len(s.Enum) + len(s.Constant); n > 0 { // in a subschema that only a dynamic reference reaches
		b.left -= n * (weight(value) + maxSchemaExponent/50)
	}
	enough := true
	switch value := value.(type) {
	case string:
		b.left -= weight(value) - 1
		b.spendOnPattern(s.Pattern, value)
	case json.Number:
		b.left -= weight(value) - 1
	case []any:
		enough = b.spendOnItems(s, value)
	case map[string]any:
		enough = b.spendOnMembers(s, value) && b.spendEach(b.price, value, dependents(s)...)
	}
	return enough && b.spendEach(b.price, value, inPlace(s)...)
}

func (b *budget) spendEach(price int, value any, schemas ...*jsonschema.Schema) bool {
	defer func(outer int) { b.price = outer }(b.price)
	b.price = price
	for _, s := range schemas {
		if !b.spend(s, value) {
			return false
		}
	}
	return b.left >= 0
}

func (b *budget) spendOnPattern(pattern *regexp.Regexp, text string) {
	if pattern == nil {
		return
	}
	width, known := b.widths[pattern]
	if !known {
		width = maxInstructions
	}
	b.left -= len(text) * width / instructionsPerStep
}

func (b *budget) spendOnItems(s *jsonschema.Schema, items []any) bool {
	b.left -= len(items) / 8
	if s.UniqueItems {
		const comparedInPairs = 20 // a longer array is hashed
		b.left -= weight(items)
		if len(items) <= comparedInPairs {
			b.left -= weight(items) * len(items) / 4
		}
	}
	each, _ := s.Extensions["items"].(eachItem)
	for i, item := range items {
		price, own := 1, each.schema
		if i < len(s.PrefixItems) {
			price, own = b.price, s.PrefixItems[i]
		} else if i == len(s.PrefixItems) {
			price = b.price // for the one error that is kept
		}
		if !b.spendEach(price, item, own) || !b.spendEach(keptPrice, item, s.Items2020, s.Contains, s.UnevaluatedItems) {
			return false
		}
	}
	return true
}

func (b *budget) spendOnMembers(s *jsonschema.Schema, members map[string]any) bool {
	b.left -= len(members) / 8
	for name, member := range members {
		own, named := s.Properties[name]
		var additional *jsonschema.Schema
		if !named {
			additional, _ = s.AdditionalProperties.(*jsonschema.Schema)
		}
		for pattern, patterned := range s.PatternProperties {
			b.left--
			b.spendOnPattern(pattern, name)
			if b.left < 0 || pattern.MatchString(name) && !b.spendEach(keptPrice, member, patterned) {
				return false
			}
		}
		enough := b.spend(own, member) && b.spendEach(keptPrice, name, s.PropertyNames) &&
			b.spendEach(keptPrice, member, additional, s.UnevaluatedProperties)
		if !enough {
			return false
		}
	}
	return true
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
