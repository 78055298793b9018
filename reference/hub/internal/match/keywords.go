package match

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"
)

// tune replaces the keywords whose cost in the library grows too fast for ordinary schemas and events.
func (s *schema) tune(node *jsonschema.Schema, seen map[*jsonschema.Schema]bool) {
	if node == nil || seen[node] {
		return
	}
	seen[node] = true
	additional, _ := node.AdditionalProperties.(*jsonschema.Schema)
	children := []*jsonschema.Schema{additional, node.PropertyNames, node.UnevaluatedProperties,
		node.Items2020, node.Contains, node.UnevaluatedItems}
	children = slices.Concat(children, inPlace(node), dependents(node), node.PrefixItems,
		slices.Collect(maps.Values(node.Properties)), slices.Collect(maps.Values(node.PatternProperties)))
	for _, child := range children {
		s.tune(child, seen)
	}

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
	if node.Items2020 != nil {
		node.Extensions["items"], node.Items2020 = eachItem{len(node.PrefixItems), node.Items2020}, nil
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

// eachItem is items that stops at the first error, where the library keeps one for each item that fails.
type eachItem struct {
	from   int
	schema *jsonschema.Schema
}

func (each eachItem) Validate(ctx jsonschema.ValidationContext, value any) error {
	items, _ := value.([]any)
	for i := each.from; i < len(items); i++ {
		if err := ctx.Validate(each.schema, "items", items[i], strconv.Itoa(i)); err != nil {
			return err
		}
		ctx.EvaluatedItem(i)
	}
	return nil
}
