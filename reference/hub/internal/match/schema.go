package match

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"
)

const (
	maxSchemaBytes = 16 << 10
	// maxSchemaSteps bounds the work of one validation; data that would need more does not match.
	maxSchemaSteps = 250_000
	// The validator expands numbers, so a schema's are limited and an event's are clamped well beyond that.
	maxSchemaExponent = 400
	maxDataExponent   = 1000

	schemaURL = "wake://filter/schema"
	dialect   = "https://json-schema.org/draft/2020-12/schema"
)

type schema struct{ root *jsonschema.Schema }

func compileSchema(text []byte) (*schema, error) {
	if len(text) > maxSchemaBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxSchemaBytes)
	}
	document := gjson.ParseBytes(text)
	if !document.IsObject() && !document.IsBool() {
		return nil, errors.New("it must be an object, true or false")
	}
	if err := errors.Join(checkNumbers(document, maxSchemaExponent), checkSelfContained(document)); err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.Draft = jsonschema.Draft2020
	compiler.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.New("the hub fetches nothing") }
	for name := range jsonschema.Formats { // annotations in 2020-12, which the library asserts where there is no $schema
		compiler.Formats[name] = func(any) bool { return true }
	}
	s := &schema{}
	err := guarded(func() (err error) {
		if err = compiler.AddResource(schemaURL, bytes.NewReader(text)); err == nil {
			s.root, err = compiler.Compile(schemaURL)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if steps := budget(maxSchemaSteps / 10); !steps.spend(s.root, nil) {
		return nil, errors.New("its references loop or expand too far")
	}
	return s, nil
}

// guarded turns a panic of the schema library, which some odd schemas cause, into an error.
func guarded(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot be used: %v", cause)
		}
	}()
	return call()
}

func (s *schema) accepts(event []byte) bool {
	data := decode(pointer("/data").find(event))
	steps := budget(maxSchemaSteps)
	return steps.spend(s.root, data) && guarded(func() error { return s.root.Validate(data) }) == nil
}

func decode(v gjson.Result) any {
	switch {
	case v.Type == gjson.Number:
		d := parseDecimal(v.Raw)
		d.exponent = max(-maxDataExponent, min(d.exponent, maxDataExponent))
		if len(d.digits) > maxDataExponent {
			d.digits = d.digits[:maxDataExponent] + "1"
		}
		return json.Number(d.String())
	case v.IsArray():
		items := []any{}
		v.ForEach(func(_, item gjson.Result) bool { items = append(items, decode(item)); return true })
		return items
	case v.IsObject():
		members := map[string]any{}
		v.ForEach(func(name, item gjson.Result) bool { members[name.Str] = decode(item); return true })
		return members
	}
	return v.Value()
}

// references gathers what a schema defines and refers to. The compiler alone would let
// through references to its built-in metaschemas, and those in definitions that nothing uses.
type references struct {
	resources, targets []string
	dynamic, nested    bool
}

func checkSelfContained(document gjson.Result) error {
	base, _ := url.Parse(schemaURL)
	refs := references{resources: []string{schemaURL}}
	if err := refs.gather(document, base, true); err != nil {
		return err
	}
	for _, target := range refs.targets {
		if !slices.Contains(refs.resources, target) {
			return fmt.Errorf("it refers to %q, which is outside it", target)
		}
	}
	if refs.dynamic && refs.nested {
		return errors.New("a dynamic reference cannot be combined with a nested $id")
	}
	return nil
}

func (r *references) gather(node gjson.Result, base *url.URL, root bool) (err error) {
	if node.Type != gjson.JSON {
		return nil
	}
	if id := node.Map()["$id"]; id.Type == gjson.String {
		if base, err = base.Parse(id.Str); err != nil {
			return err
		}
		r.resources, r.nested = append(r.resources, withoutFragment(base)), r.nested || !root
	}
	node.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "const", "enum", "default", "examples": // data, whatever it looks like
		case "$schema":
			if strings.TrimSuffix(value.Str, "#") != dialect {
				err = errors.New("$schema must be " + dialect)
			}
		case "$ref", "$dynamicRef", "$recursiveRef":
			var target *url.URL
			if target, err = base.Parse(value.Str); err == nil {
				r.targets, r.dynamic = append(r.targets, withoutFragment(target)), r.dynamic || key.Str != "$ref"
			}
		case "properties", "patternProperties", "dependentSchemas", "dependentRequired", "$defs", "definitions":
			value.ForEach(func(_, named gjson.Result) bool {
				err = r.gather(named, base, false)
				return err == nil
			})
		default:
			err = r.gather(value, base, false)
		}
		return err == nil
	})
	return err
}

func withoutFragment(u *url.URL) string {
	text, _, _ := strings.Cut(u.String(), "#")
	return text
}

// budget counts, before a validation, the most work that it could take. The validator cannot be
// interrupted, and a short schema can make it run for years. Counting gives the same answer on every replica.
type budget int

func (b *budget) spend(s *jsonschema.Schema, value any) bool {
	if s == nil {
		return true
	}
	*b -= budget(1 + len(s.Enum) + len(s.Properties) + len(s.Required))
	if *b < 0 {
		return false
	}
	inPlace := slices.Concat([]*jsonschema.Schema{s.Ref, s.DynamicRef, s.RecursiveRef, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
	switch value := value.(type) {
	case string:
		if s.Pattern != nil {
			*b -= budget(len(value) * len(s.Pattern.String()) / 256)
		}
		*b -= budget(len(value) / 1024)
	case []any:
		if !b.spendOnItems(s, value) {
			return false
		}
	case map[string]any:
		if !b.spendOnMembers(s, value) {
			return false
		}
		for _, dependent := range s.DependentSchemas {
			inPlace = append(inPlace, dependent)
		}
		for _, dependency := range s.Dependencies {
			dependent, _ := dependency.(*jsonschema.Schema)
			inPlace = append(inPlace, dependent)
		}
	}
	return b.spendEach(value, inPlace...)
}

func (b *budget) spendEach(value any, schemas ...*jsonschema.Schema) bool {
	for _, s := range schemas {
		if !b.spend(s, value) {
			return false
		}
	}
	return *b >= 0
}

func (b *budget) spendOnItems(s *jsonschema.Schema, items []any) bool {
	*b -= budget(len(items) / 8)
	if s.UniqueItems {
		*b -= budget(weight(items))
	}
	for i, item := range items {
		own := s.Items2020
		if i < len(s.PrefixItems) {
			own = s.PrefixItems[i]
		}
		if !b.spendEach(item, own, s.Contains, s.UnevaluatedItems) {
			return false
		}
	}
	return true
}

func (b *budget) spendOnMembers(s *jsonschema.Schema, members map[string]any) bool {
	*b -= budget(len(members) / 8)
	for name, member := range members {
		own, named := s.Properties[name]
		if !named {
			own, _ = s.AdditionalProperties.(*jsonschema.Schema)
		}
		for pattern, patterned := range s.PatternProperties {
			*b -= budget(1 + len(name)*len(pattern.String())/256)
			if *b < 0 || pattern.MatchString(name) && !b.spend(patterned, member) {
				return false
			}
		}
		if !b.spendEach(member, own, s.UnevaluatedProperties) || !b.spend(s.PropertyNames, name) {
			return false
		}
	}
	return true
}

// weight is the cost of hashing a value.
func weight(value any) int {
	total := 1
	switch value := value.(type) {
	case string:
		total += len(value) / 1024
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
