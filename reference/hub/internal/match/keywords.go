package match

import (
	"cmp"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// boundBitsPerStep is how much of a schema's long number is gone through in a step.
const boundBitsPerStep = 2048

// keywords is what a validation needs of one subschema, beyond what the library has compiled.
type keywords struct {
	// assertions has the type and the bounds, for the library to judge.
	assertions *jsonschema.Schema
	boundBits  int
	// choices has the enum and the const, so that each takes one lookup.
	choices      []choice
	additional   *jsonschema.Schema
	namePatterns []*regexp.Regexp
	dependents   []dependent
}

// A choice has the values that are allowed. One with more parts than any of them need not be spelled.
type choice struct {
	set
	mostParts int
}

// A dependent is what an object has to satisfy if it has a member.
type dependent struct {
	member   string
	required []string
	schema   *jsonschema.Schema
}

// prepare takes a subschema apart, and all that it can lead to.
func (s *schema) prepare(node *jsonschema.Schema) {
	if node == nil || s.keywords[node] != nil {
		return
	}
	mendCounts(node)
	k := keywordsOf(node)
	s.keywords[node] = k
	for pattern := range node.PatternProperties {
		s.widths[pattern] = widthOf(pattern.String())
	}
	if node.Pattern != nil {
		s.widths[node.Pattern] = widthOf(node.Pattern.String())
	}
	children := []*jsonschema.Schema{node.Ref, node.DynamicRef, node.RecursiveRef, node.Not, node.If, node.Then,
		node.Else, k.additional, node.PropertyNames, node.UnevaluatedProperties, node.Items2020, node.Contains,
		node.UnevaluatedItems}
	children = slices.Concat(children, node.AllOf, node.AnyOf, node.OneOf, node.PrefixItems,
		slices.Collect(maps.Values(node.Properties)), slices.Collect(maps.Values(node.PatternProperties)))
	for _, d := range k.dependents {
		children = append(children, d.schema)
	}
	for _, child := range children {
		s.prepare(child)
	}
}

// mendCounts is for a count of 2^63 or more, which overflows in the library. An absent one is -1.
func mendCounts(s *jsonschema.Schema) {
	for _, count := range []*int{&s.MinLength, &s.MaxLength, &s.MinItems, &s.MaxItems,
		&s.MinProperties, &s.MaxProperties, &s.MinContains, &s.MaxContains} {
		if *count == math.MinInt {
			*count = math.MaxInt
		}
	}
}

func keywordsOf(s *jsonschema.Schema) *keywords {
	k := &keywords{assertions: assertionsOf(s), dependents: dependentsOf(s)}
	for _, bound := range []*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf} {
		if bound != nil {
			k.boundBits += bound.Num().BitLen() + bound.Denom().BitLen()
		}
	}
	for _, values := range [][]any{s.Enum, s.Constant} {
		if values != nil {
			k.choices = append(k.choices, choiceOf(values))
		}
	}
	switch additional := s.AdditionalProperties.(type) {
	case *jsonschema.Schema:
		k.additional = additional
	case bool:
		k.additional = &jsonschema.Schema{Always: &additional}
	}
	byText := func(a, b *regexp.Regexp) int { return cmp.Compare(a.String(), b.String()) }
	k.namePatterns = slices.SortedFunc(maps.Keys(s.PatternProperties), byText)
	return k
}

// assertionsOf leaves out format, which is only an annotation in 2020-12.
func assertionsOf(s *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{
		Always: s.Always, Types: s.Types,
		MinProperties: s.MinProperties, MaxProperties: s.MaxProperties,
		MinItems: s.MinItems, MaxItems: s.MaxItems,
		MinLength: s.MinLength, MaxLength: s.MaxLength,
		Minimum: s.Minimum, ExclusiveMinimum: s.ExclusiveMinimum,
		Maximum: s.Maximum, ExclusiveMaximum: s.ExclusiveMaximum, MultipleOf: s.MultipleOf,
	}
}

func dependentsOf(s *jsonschema.Schema) (all []dependent) {
	for _, member := range slices.Sorted(maps.Keys(s.DependentRequired)) {
		all = append(all, dependent{member: member, required: s.DependentRequired[member]})
	}
	for _, member := range slices.Sorted(maps.Keys(s.DependentSchemas)) {
		all = append(all, dependent{member: member, schema: s.DependentSchemas[member]})
	}
	// This keyword of older drafts has both forms, and stored schemas may rely on it.
	for _, member := range slices.Sorted(maps.Keys(s.Dependencies)) {
		required, _ := s.Dependencies[member].([]string)
		schema, _ := s.Dependencies[member].(*jsonschema.Schema)
		all = append(all, dependent{member, required, schema})
	}
	return all
}

func choiceOf(values []any) choice {
	unlimited := &validation{stepsLeft: math.MaxInt}
	c := choice{set: unlimited.setOf(values)}
	for _, value := range values {
		c.mostParts = max(c.mostParts, partsIn(value))
	}
	return c
}

// assertionsHold judges the keywords that have no subschema.
func (v *validation) assertionsHold(s *jsonschema.Schema, value any) bool {
	k := v.keywords[s]
	v.spend(1 + k.boundBits/boundBitsPerStep)
	v.spendOnSize(value)
	if k.assertions.Validate(value) != nil {
		return false
	}
	for _, c := range k.choices {
		if partsIn(value) > c.mostParts || !c.set[string(v.spell(nil, value))] {
			return false
		}
	}
	switch value := value.(type) {
	case string:
		return s.Pattern == nil || v.matches(s.Pattern, value)
	case []any:
		return !s.UniqueItems || len(v.setOf(value)) == len(value)
	}
	return true
}
