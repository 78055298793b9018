package match

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

func someData(depth int) *rapid.Generator[string] {
	scalar := rapid.SampledFrom(strings.Fields(`null true false 0 1 1.0 2.5 "" "a" "1" [] {}`))
	if depth == 0 {
		return scalar
	}
	inner := someData(depth - 1)
	return rapid.OneOf(scalar, someList(inner), someObject(inner))
}

func someList(item *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(item, 1, 3), func(items []string) string { return "[" + strings.Join(items, ",") + "]" })
}

func someObject(member *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.Map(rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), member, 1, 3), objectOf)
}

func objectOf(members map[string]string) string {
	raw := map[string]json.RawMessage{}
	for name, value := range members {
		raw[name] = json.RawMessage(value)
	}
	text, _ := json.Marshal(raw)
	return string(text)
}

func someSchema(depth int) *rapid.Generator[string] {
	leaf := rapid.SampledFrom(strings.Fields(`true false {} {"type":"integer"} {"minimum":1} {"required":["a"]}
		{"maxLength":1} {"maxItems":1} {"dependencies":{"a":["b"]}} {"dependentRequired":{"b":["a"]}}
		{"pattern":"^a"} {"items":{"$ref":"#"}}`))
	if depth == 0 {
		return leaf
	}
	inner := someSchema(depth - 1)
	values := map[string]*rapid.Generator[string]{"const": someData(1), "uniqueItems": rapid.Just("true"),
		"enum": someList(someData(1)), "minContains": rapid.Just("2"), "maxContains": rapid.Just("1")}
	names := []string{"const", "uniqueItems", "enum", "minContains", "maxContains"}
	add := func(value *rapid.Generator[string], keywords string) {
		for keyword := range strings.FieldsSeq(keywords) {
			values[keyword], names = value, append(names, keyword)
		}
	}
	add(inner, "not if then else items contains unevaluatedItems")
	add(inner, "additionalProperties propertyNames unevaluatedProperties")
	add(someList(inner), "allOf anyOf oneOf prefixItems")
	add(someObject(inner), "properties patternProperties dependentSchemas dependencies")
	return rapid.OneOf(leaf, rapid.Custom(func(t *rapid.T) string {
		chosen := map[string]string{}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 5).Draw(t, "keywords") {
			chosen[name] = values[name].Draw(t, name)
		}
		return objectOf(chosen)
	}))
}

func TestAValidationAgreesWithTheLibraryOnTheWholeSchema(t *testing.T) {
	schemas, data := rapid.SliceOfN(someSchema(2), 10, 10), rapid.SliceOfN(someData(2), 20, 20)
	rapid.Check(t, func(t *rapid.T) {
		values := data.Draw(t, "data")
		for _, text := range schemas.Draw(t, "schemas") {
			s, err := compileSchema([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			whole := jsonschema.MustCompileString(schemaURL, text)
			for _, each := range values {
				value := decode(gjson.Parse(each))
				holds, err := s.validate(value, baseSteps)
				if want := whole.Validate(value); err != nil || holds != (want == nil) {
					t.Fatalf("%s on %s: got %v, %v; the library says %v", text, each, holds, err, want)
				}
			}
		}
	})
}

func TestValuesAreSpelledAlikeOnlyIfTheyAreEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spelled, v := map[string]string{}, &validation{stepsLeft: baseSteps}
		for _, text := range rapid.SliceOfN(someData(3), 50, 50).Draw(t, "values") {
			value := gjson.Parse(text)
			spelling, want := string(v.spell(nil, decode(value))), canonical(value)
			if earlier, known := spelled[spelling]; known && earlier != want {
				t.Fatalf("%s and %s are both spelled %s", earlier, want, spelling)
			}
			spelled[spelling] = want
		}
	})
}

func TestALoopOfReferencesEndsBeforeTheStackDoes(t *testing.T) {
	// The library finds most loops as it compiles, but not one that it first meets by way of items.
	s, err := compileSchema([]byte(`{"items":{"$ref":"#/$defs/a"},"$defs":{"b":{"$ref":"#/$defs/a"},
		"a":{"$ref":"#/$defs/c","allOf":[{"$ref":"#/$defs/b"}]},"c":{"items":{"$ref":"#/$defs/b"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.validate([]any{json.Number("1")}, 1<<40); !strings.Contains(fmt.Sprint(err), "loop") {
		t.Errorf("got %v", err)
	}
}
