package match

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"
)

// reachable adds a subschema to a set, with all that it can lead to.
func reachable(node *jsonschema.Schema, found map[*jsonschema.Schema]bool) {
	if node == nil || found[node] {
		return
	}
	found[node] = true
	additional, _ := node.AdditionalProperties.(*jsonschema.Schema)
	children := []*jsonschema.Schema{additional, node.PropertyNames, node.UnevaluatedProperties,
		node.Items2020, node.Contains, node.UnevaluatedItems}
	children = slices.Concat(children, inPlace(node), dependents(node), node.PrefixItems,
		slices.Collect(maps.Values(node.Properties)), slices.Collect(maps.Values(node.PatternProperties)))
	for _, child := range children {
		reachable(child, found)
	}
}

// tune replaces the keywords whose cost in the library grows too fast for ordinary schemas and events.
func (s *schema) tune(node *jsonschema.Schema) {
	for pattern := range node.PatternProperties {
		s.widths[pattern] = widthOf(pattern.String())
	}
	if node.Pattern != nil {
		s.widths[node.Pattern] = widthOf(node.Pattern.String())
	}
	node.Extensions = map[string]jsonschema.ExtSchema{}
	for keyword, values := range map[string]*[]any{"enum": &node.Enum, "const": &node.Constant} {
		if len(*values) > 0 {
			node.Extensions[keyword], *values = newSet(*values), nil
		}
	}

	// These are applied as often as the data or the references say, so their errors could fill the memory.
	for _, child := range []**jsonschema.Schema{&node.Items2020, &node.Contains, &node.UnevaluatedItems,
		&node.PropertyNames, &node.UnevaluatedProperties, &node.Ref, &node.DynamicRef, &node.RecursiveRef} {
		if *child != nil {
			*child = wrapped(*child)
		}
	}
	if additional, ok := node.AdditionalProperties.(*jsonschema.Schema); ok {
		node.AdditionalProperties = wrapped(additional)
	}
	for pattern, child := range node.PatternProperties {
		node.PatternProperties[pattern] = wrapped(child)
	}
}

// inPlace returns the subschemas that apply to the same value, whatever that is.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	single := []*jsonschema.Schema{s.Ref, s.DynamicRef, s.RecursiveRef, s.Not, s.If, s.Then, s.Else}
	return slices.Concat(slices.DeleteFunc(single, func(s *jsonschema.Schema) bool { return s == nil }),
		s.AllOf, s.AnyOf, s.OneOf)
}

// dependents returns those that may apply to the same object.
func dependents(s *jsonschema.Schema) []*jsonschema.Schema {
	schemas := slices.Collect(maps.Values(s.DependentSchemas))
	for _, dependency := range s.Dependencies {
		if dependent, ok := dependency.(*jsonschema.Schema); ok {
			schemas = append(schemas, dependent)
		}
	}
	return schemas
}

// A set is an enum or a const that takes one lookup, where the library compares with each value in turn.
type set map[string]bool

func newSet(values []any) set {
	keys := set{}
	for _, value := range values {
		keys[keyOf(value)] = true
	}
	return keys
}

func keyOf(value any) string {
	switch value := value.(type) {
	case string:
		return "s" + value
	case json.Number:
		return parseDecimal(string(value)).String()
	}
	text, _ := json.Marshal(value) // it was decoded from JSON
	return canonical(gjson.ParseBytes(text))
}

func (s set) Validate(ctx jsonschema.ValidationContext, value any) error {
	if !s[keyOf(value)] {
		return ctx.Error("enum", "another value")
	}
	return nil
}

// A brief subschema says only whether it holds, where the library would keep every reason why not.
type brief struct{ schema *jsonschema.Schema }

var (
	errDoesNotHold = &jsonschema.ValidationError{Message: "a subschema does not hold"}
	emptySchema    = sync.OnceValue(func() *jsonschema.Schema { return jsonschema.MustCompileString(schemaURL, "{}") })
)

func (b brief) Validate(ctx jsonschema.ValidationContext, value any) error {
	if ctx.Validate(b.schema, "", value, "") != nil {
		return errDoesNotHold
	}
	return nil
}

func wrapped(s *jsonschema.Schema) *jsonschema.Schema {
	wrapper := *emptySchema()
	wrapper.Extensions = map[string]jsonschema.ExtSchema{"brief": brief{s}}
	return &wrapper
}

func unwrapped(s *jsonschema.Schema) *jsonschema.Schema {
	if b, isWrapper := s.Extensions["brief"].(brief); isWrapper {
		return b.schema
	}
	return s
}
