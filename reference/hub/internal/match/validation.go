package match

import (
	"errors"
	"maps"
	"regexp"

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

func (v *validation) spendOnPattern(pattern *regexp.Regexp, text string) {
	v.spend(len(text) * v.widths[pattern] / instructionsPerStep)
}

// evaluated has the items or members of a value that some keyword has applied to.
// It is nil where no unevaluatedItems or unevaluatedProperties is going to ask.
type evaluated map[part]bool

type part struct {
	index int
	name  string
}

func (e evaluated) add(p part) {
	if e != nil {
		e[p] = true
	}
}

// holds is true of an absent subschema. One that holds adds what it has evaluated to outer.
func (v *validation) holds(s *jsonschema.Schema, value any, outer evaluated) bool {
	if s == nil {
		return true
	}
	v.nesting++
	defer func() { v.nesting-- }()
	var own evaluated
	if outer != nil || s.UnevaluatedItems != nil || s.UnevaluatedProperties != nil {
		own = evaluated{}
	}
	holds := v.assertionsHold(s, value) && v.wholeHolds(s, value, own) && v.partsHold(s, value, own)
	if holds && outer != nil {
		maps.Copy(outer, own)
	}
	return holds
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
		all(v.keywords[s].dependentOn(value)...) &&
		(s.AnyOf == nil || count(s.AnyOf...) > 0) &&
		(s.OneOf == nil || count(s.OneOf...) == 1) &&
		(s.Not == nil || !v.holds(s.Not, value, nil))
}

func (v *validation) partsHold(s *jsonschema.Schema, value any, seen evaluated) bool {
	switch value := value.(type) {
	case []any:
		return v.itemsHold(s, value, seen)
	case map[string]any:
		// It goes on after a failure, so that the steps do not depend on the order of a map.
		all := true
		for name, member := range value {
			all = v.memberHolds(s, name, member, seen) && all
		}
		return all
	}
	return true
}

func (v *validation) itemsHold(s *jsonschema.Schema, items []any, seen evaluated) bool {
	contained := 0
	for i, item := range items {
		if s.Contains != nil && v.holds(s.Contains, item, nil) {
			contained++
			seen.add(part{index: i})
		}
		own := s.Items2020
		if i < len(s.PrefixItems) {
			own = s.PrefixItems[i]
		}
		if own == nil && !seen[part{index: i}] {
			own = s.UnevaluatedItems
		}
		if own != nil {
			seen.add(part{index: i})
		}
		if !v.holds(own, item, nil) {
			return false
		}
	}
	return s.Contains == nil || contained >= s.MinContains && (s.MaxContains < 0 || contained <= s.MaxContains)
}

func (v *validation) memberHolds(s *jsonschema.Schema, name string, member any, seen evaluated) bool {
	holds, applied := v.holds(s.PropertyNames, name, nil), false
	apply := func(own *jsonschema.Schema) {
		if own != nil {
			holds, applied = v.holds(own, member, nil) && holds, true
			seen.add(part{name: name})
		}
	}
	apply(s.Properties[name])
	for pattern, own := range s.PatternProperties {
		v.spend(1)
		v.spendOnPattern(pattern, name)
		if pattern.MatchString(name) {
			apply(own)
		}
	}
	if !applied {
		apply(v.keywords[s].additional)
	}
	if !seen[part{name: name}] {
		apply(s.UnevaluatedProperties)
	}
	return holds
}
