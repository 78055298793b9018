package match

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

const (
	// A step takes about a microsecond, as so many instructions of a pattern do.
	instructionsPerStep = 32
	// maxNesting bounds how many subschemas apply one inside another, which ends a loop of references.
	maxNesting = 10_000
)

var errTooCostly = errors.New("its references loop or expand too far")

// A validation leads a value through the subschemas and counts its steps, which gives the same answer on every
// replica. The library judges only one subschema at a time: it cannot be stopped, and a short schema can take years.
type validation struct {
	*schema
	stepsLeft, nesting int
}

// validate fails if it would take more steps.
func (s *schema) validate(value any, steps int) (holds bool, err error) {
	v := &validation{schema: s, stepsLeft: steps}
	err = guarded(func() error {
		holds = v.holds(s.root, value, nil)
		return nil
	})
	return holds, err
}

// spend comes before the work that it is for. It ends the validation from any depth.
func (v *validation) spend(steps int) {
	v.stepsLeft -= steps
	if v.stepsLeft < 0 || v.nesting > maxNesting {
		panic(errTooCostly)
	}
}

func (v *validation) matches(pattern *regexp.Regexp, text string) bool {
	v.spend((len(text) + 1) * v.widths[pattern] / instructionsPerStep)
	return pattern.MatchString(text)
}

// evaluated says of each item of a value, or each member in the order of names, whether a keyword has applied to it.
// It is nil where no unevaluatedItems or unevaluatedProperties is going to ask.
type evaluated []bool

func (e evaluated) add(part int) {
	if e != nil {
		e[part] = true
	}
}

func (e evaluated) lacks(part int) bool { return e != nil && !e[part] }

// holds is true of an absent subschema. One that holds adds what it has evaluated to outer.
func (v *validation) holds(s *jsonschema.Schema, value any, outer evaluated) bool {
	if s == nil {
		return true
	}
	v.nesting++
	defer func() { v.nesting-- }()
	if !v.assertionsHold(s, value) {
		return false
	}
	var own evaluated
	if outer != nil || s.UnevaluatedItems != nil || s.UnevaluatedProperties != nil {
		own = make(evaluated, partsIn(value))
	}
	if !v.wholeHolds(s, value, own) || !v.partsHold(s, value, own) {
		return false
	}
	for part := range outer {
		outer[part] = outer[part] || own[part]
	}
	return true
}

// wholeHolds applies the subschemas that are for the value itself.
func (v *validation) wholeHolds(s *jsonschema.Schema, value any, seen evaluated) bool {
	count := func(schemas ...*jsonschema.Schema) (holding int) {
		for _, each := range schemas {
			if v.holds(each, value, seen) {
				holding++
			}
		}
		return holding
	}
	all := func(schemas ...*jsonschema.Schema) bool { return count(schemas...) == len(schemas) }
	branch := s.Then
	if !all(s.If) {
		branch = s.Else
	}
	// A dynamic reference leads where a plain one would, since a schema that has one has no nested $id.
	return all(s.Ref, s.DynamicRef, s.RecursiveRef, branch) &&
		all(s.AllOf...) &&
		(s.AnyOf == nil || count(s.AnyOf...) > 0) &&
		(s.OneOf == nil || count(s.OneOf...) == 1) &&
		(s.Not == nil || !v.holds(s.Not, value, nil))
}

func (v *validation) partsHold(s *jsonschema.Schema, value any, seen evaluated) bool {
	switch value := value.(type) {
	case []any:
		return v.itemsHold(s, value, seen)
	case map[string]any:
		return v.membersHold(s, value, seen)
	}
	return true
}

func (v *validation) itemsHold(s *jsonschema.Schema, items []any, seen evaluated) bool {
	contained := 0
	for i, item := range items {
		if s.Contains != nil && v.holds(s.Contains, item, nil) {
			contained++
			seen.add(i)
		}
		own := s.Items2020
		if i < len(s.PrefixItems) {
			own = s.PrefixItems[i]
		}
		if own == nil && seen.lacks(i) {
			own = s.UnevaluatedItems
		}
		if own != nil {
			seen.add(i)
		}
		if !v.holds(own, item, nil) {
			return false
		}
	}
	return s.Contains == nil || contained >= s.MinContains && (s.MaxContains < 0 || contained <= s.MaxContains)
}

// membersHold keeps to one order, so that the steps up to a failure are always the same.
func (v *validation) membersHold(s *jsonschema.Schema, members map[string]any, seen evaluated) bool {
	if !v.hasAll(members, s.Required) {
		return false
	}
	for _, d := range v.keywords[s].dependents {
		v.spend(1)
		if _, has := members[d.member]; has && (!v.hasAll(members, d.required) || !v.holds(d.schema, members, seen)) {
			return false
		}
	}
	if !appliesToMembers(s) { // which saves sorting them
		return true
	}
	for i, name := range slices.Sorted(maps.Keys(members)) {
		schemas := v.schemasOfMember(s, name)
		if schemas == nil && s.UnevaluatedProperties != nil && seen.lacks(i) {
			schemas = append(schemas, s.UnevaluatedProperties)
		}
		for _, own := range schemas {
			seen.add(i)
			if !v.holds(own, members[name], nil) {
				return false
			}
		}
		if !v.holds(s.PropertyNames, name, nil) {
			return false
		}
	}
	return true
}

func appliesToMembers(s *jsonschema.Schema) bool {
	return s.Properties != nil || s.PatternProperties != nil || s.AdditionalProperties != nil ||
		s.UnevaluatedProperties != nil || s.PropertyNames != nil
}

func (v *validation) hasAll(members map[string]any, names []string) bool {
	v.spend(len(names) / partsPerStep)
	return !slices.ContainsFunc(names, func(name string) bool {
		_, has := members[name]
		return !has
	})
}

func (v *validation) schemasOfMember(s *jsonschema.Schema, name string) (schemas []*jsonschema.Schema) {
	k := v.keywords[s]
	if own := s.Properties[name]; own != nil {
		schemas = append(schemas, own)
	}
	for _, pattern := range k.namePatterns {
		v.spend(1)
		if v.matches(pattern, name) {
			schemas = append(schemas, s.PatternProperties[pattern])
		}
	}
	if schemas == nil && k.additional != nil {
		schemas = append(schemas, k.additional)
	}
	return schemas
}
