package match

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// keywordBytesPerStep is how much of a long list of names, or of a long number, is gone through in a step.
const keywordBytesPerStep = 64

// keywords is what a validation needs of one subschema, beyond what the library has compiled.
type keywords struct {
	// assertions has those that need no subschema and no comparing of values, for the library to judge.
	assertions *jsonschema.Schema
	// steps is what they cost on a small value.
	steps int
	// allowed has the enum and the const, so that each takes one lookup.
	allowed    []set
	additional *jsonschema.Schema
	dependents []dependent
}

// A set holds values by their spelling.
type set map[string]bool

// A dependent is a subschema for the objects that have a member.
type dependent struct {
	member string
	schema *jsonschema.Schema
}

// prepare takes a subschema apart, and all that it can lead to.
func (s *schema) prepare(node *jsonschema.Schema) {
	if node == nil || s.keywords[node] != nil {
		return
	}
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

func keywordsOf(s *jsonschema.Schema) *keywords {
	k := &keywords{assertions: assertionsOf(s)}
	for _, values := range [][]any{s.Enum, s.Constant} {
		if values != nil {
			k.allowed = append(k.allowed, (&validation{stepsLeft: math.MaxInt}).setOf(values))
		}
	}
	switch additional := s.AdditionalProperties.(type) {
	case *jsonschema.Schema:
		k.additional = additional
	case bool:
		k.additional = &jsonschema.Schema{Always: &additional}
	}
	for member, schema := range s.DependentSchemas {
		k.dependents = append(k.dependents, dependent{member, schema})
	}
	for member, dependency := range s.Dependencies { // of older drafts, which the library knows in any
		if schema, isSchema := dependency.(*jsonschema.Schema); isSchema {
			k.dependents = append(k.dependents, dependent{member, schema})
		} else {
			k.assertions.Dependencies[member] = dependency
		}
	}
	long := fmt.Sprint(s.Required, s.DependentRequired, s.DependentSchemas, s.Dependencies, s.Pattern,
		s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf)
	k.steps = 1 + len(long)/keywordBytesPerStep
	return k
}

// assertionsOf leaves out format, which is only an annotation in 2020-12.
func assertionsOf(s *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{
		Always: s.Always, Types: s.Types,
		MinProperties: s.MinProperties, MaxProperties: s.MaxProperties,
		Required: s.Required, DependentRequired: s.DependentRequired, Dependencies: map[string]any{},
		MinItems: s.MinItems, MaxItems: s.MaxItems,
		MinLength: s.MinLength, MaxLength: s.MaxLength, Pattern: s.Pattern,
		Minimum: s.Minimum, ExclusiveMinimum: s.ExclusiveMinimum,
		Maximum: s.Maximum, ExclusiveMaximum: s.ExclusiveMaximum, MultipleOf: s.MultipleOf,
	}
}

func (k *keywords) dependentOn(value any) (schemas []*jsonschema.Schema) {
	members, _ := value.(map[string]any)
	for _, d := range k.dependents {
		if _, has := members[d.member]; has {
			schemas = append(schemas, d.schema)
		}
	}
	return schemas
}

func (v *validation) assertionsHold(s *jsonschema.Schema, value any) bool {
	k := v.keywords[s]
	v.spend(k.steps)
	v.spendOnSize(value)
	if text, isText := value.(string); isText {
		v.spendOnPattern(s.Pattern, text)
	}
	if k.assertions.Validate(value) != nil {
		return false
	}
	for _, allowed := range k.allowed {
		if !allowed[string(v.spell(nil, value))] {
			return false
		}
	}
	items, _ := value.([]any)
	return !s.UniqueItems || len(v.setOf(items)) == len(items)
}
