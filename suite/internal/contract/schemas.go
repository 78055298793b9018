package contract

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/wakespec/wakespec/spec"
)

// SchemaBase and a path in the standard make the URL by which a compiler knows a file.
const SchemaBase = "spec:///"

// NewCompiler returns one that knows these files of the standard, and no others.
func NewCompiler(files map[string][]byte) *jsonschema.Compiler {
	compiler := jsonschema.NewCompiler()
	compiler.Draft, compiler.AssertFormat = jsonschema.Draft2020, true
	compiler.LoadURL = func(location string) (io.ReadCloser, error) {
		if data, ok := files[strings.TrimPrefix(location, SchemaBase)]; ok {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
		return nil, fmt.Errorf("%s is not a file of the standard", location)
	}
	return compiler
}

func (c *Contract) compileSchemas(s *spec.Spec) (err error) {
	compiler := NewCompiler(s.Files)
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		if !strings.HasPrefix(name, "schemas/") {
			continue
		}
		if c.sources[name], err = decode(s.Files[name]); err == nil {
			c.schemas[name], err = compiler.Compile(SchemaBase + name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func decode(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, errors.New("text follows the JSON value")
	}
	return value, nil
}

// ValidateJSON checks a text against a schema, named by its path in the standard, such as "schemas/ping.json".
// It returns at most one violation for each requirement.
func (c *Contract) ValidateJSON(schemaPath string, text []byte) []Violation {
	schema := c.schemas[schemaPath]
	if schema == nil {
		return []Violation{{Expected: "a schema in schemas/", Actual: fmt.Sprintf("the reference %q", schemaPath)}}
	}
	key := validText{schema, maphash.Bytes(c.seed, text)}
	if _, known := c.valid.Load(key); known {
		return nil
	}
	expected := "a body that satisfies " + schemaPath
	value, err := decode(text)
	if err == nil {
		err = schema.Validate(value)
	}
	if err == nil {
		c.remember(key)
		return nil
	}
	ofWhole := c.requirement(schemaPath + "#")
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return []Violation{{Requirement: ofWhole, Expected: expected, Actual: "no JSON value: " + err.Error(),
			Kind: "a body that is not JSON"}}
	}
	var violations []Violation
	for _, leaf := range leaves(invalid) {
		requirement := cmp.Or(c.requirement(leaf.AbsoluteKeywordLocation), ofWhole)
		if !slices.ContainsFunc(violations, func(v Violation) bool { return v.Requirement == requirement }) {
			actual := fmt.Sprintf("at %s: %s", cmp.Or(leaf.InstanceLocation, "the top"), leaf.Message)
			kind := strings.TrimPrefix(leaf.AbsoluteKeywordLocation, SchemaBase)
			if strings.HasSuffix(kind, "/required") {
				kind += ", " + leaf.Message
			}
			violations = append(violations,
				Violation{Requirement: requirement, Expected: expected, Actual: actual, Kind: kind})
		}
	}
	return violations
}

// validText stands for a text that has satisfied a schema. Half the bodies of a run repeat an earlier one.
type validText struct {
	schema *jsonschema.Schema
	hash   uint64
}

func (c *Contract) remember(text validText) {
	const most = 10_000
	if c.remembered.Add(1)%most == 0 {
		c.valid.Clear()
	}
	c.valid.Store(text, true)
}

func leaves(err *jsonschema.ValidationError) []*jsonschema.ValidationError {
	// The causes of an unmet `contains` are the items that are not the missing one, which says nothing.
	if len(err.Causes) == 0 || strings.HasSuffix(err.KeywordLocation, "ontains") {
		return []*jsonschema.ValidationError{err}
	}
	var found []*jsonschema.ValidationError
	for _, cause := range err.Causes {
		found = append(found, leaves(cause)...)
	}
	slices.SortStableFunc(found, func(a, b *jsonschema.ValidationError) int { return cmp.Compare(a.InstanceLocation, b.InstanceLocation) })
	return found
}

// requirement returns the innermost x-requirement on the way to a keyword.
func (c *Contract) requirement(keywordLocation string) string {
	file, pointer, _ := strings.Cut(strings.TrimPrefix(keywordLocation, SchemaBase), "#")
	node, _ := c.sources[file].(map[string]any)
	found := extension(node, "x-requirement")
	for step := range strings.SplitSeq(strings.TrimPrefix(pointer, "/"), "/") {
		node, _ = node[step].(map[string]any)
		found = cmp.Or(extension(node, "x-requirement"), found)
	}
	return found
}
