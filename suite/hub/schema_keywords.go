package hub

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// keywordCase is a schema, with data that satisfies it and data that nearly does. Spaces separate the JSON texts.
type keywordCase struct{ schema, valid, invalid string }

// Each keyword of the core, applicator and validation vocabularies of JSON Schema 2020-12 is here.
// Patterns keep to what all dialects of regular expressions share.
func schemaKeywordsSpecs() {
	Describe("schema-keywords", Label("schema-keywords"), func() {
		DescribeTable("a schema", Takes(0.5), expectKeywords,
			Entry("type, const and enum compare JSON values", Check("values", "filter-schema"), []keywordCase{
				{`{"type":"integer"}`, `1 1.0 1e2 12345678901234567891`, `1.5 "1" true null`},
				{`{"type":"number"}`, `1 1.5`, `"1" true`},
				{`{"type":"string"}`, `"1"`, `1 null`},
				{`{"type":"boolean"}`, `true false`, `0 1 null`},
				{`{"type":"array"}`, `[]`, `{} "1"`},
				{`{"type":"object"}`, `{}`, `[] null`},
				{`{"type":["string","null"]}`, `"1" null`, `1 false`},
				{`{"const":1}`, `1 1.0`, `true "1" 1.5`},
				{`{"const":null}`, `null`, `false 0`},
				{`{"const":false}`, `false`, `0 null`},
				{`{"const":12345678901234567891}`, `12345678901234567891`, `12345678901234567890`},
				{`{"const":{"a":1,"b":[0]}}`, `{"b":[0],"a":1.0}`, `{"a":1,"b":[false]} {"a":1,"b":0} {}`},
				{`{"enum":[0,"1",[],{"a":1,"b":[0]},1.0]}`, `0 "1" [] {"b":[0],"a":1.0} 1`, `false true {} null`},
				{`false`, ``, `1 null {}`},
				{`{}`, `1 null {}`, ``},
			}),
			Entry("the keywords for numbers bound and divide them", Check("numbers", "filter-schema"), []keywordCase{
				{`{"minimum":0}`, `0 3 "x"`, `-0.5`},
				{`{"maximum":0}`, `0 -0.5 "x"`, `0.75`},
				{`{"exclusiveMinimum":0}`, `0.75 "x"`, `0 -0.5`},
				{`{"exclusiveMaximum":3}`, `0.75 "x"`, `3 6.0`},
				{`{"minimum":3,"exclusiveMinimum":0}`, `3`, `0.75`},
				{`{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`},
				{`{"minimum":-1e30,"maximum":1e30}`, `-999999999999999999999999999999 1e2`, `-2000000000000000000000000000000 2E+30`},
				{`{"multipleOf":3}`, `0 3 6.0 9007199254740993 "x"`, `0.75 9007199254740992`},
				{`{"multipleOf":0.25}`, `0.75 -0.5 3`, `19.99`},
				{`{"multipleOf":0.01}`, `19.99`, `19.995`},
			}),
			Entry("the keywords for strings count characters and search",
				Check("strings", "filter-schema"), []keywordCase{
					{`{"minLength":2}`, `"ab" "😀😀" "e\u0301" 1`, `"a" "😀" ""`},
					{`{"maxLength":2}`, `"ab" "😀😀" 100`, `"xaby"`},
					{`{"maxLength":0}`, `""`, `"a"`},
					{`{"pattern":"ab"}`, `"ab" "xaby" 1`, `"a" "AB"`},
					{`{"pattern":"^(a|x)[a-c]{1,2}$"}`, `"ab"`, `"xaby" "a"`},
					// A validator may be set to assert these, so the data keeps to them.
					{`{"type":"string","format":"date-time"}`, `"2026-01-05T09:30:00Z"`, `1`},
					{`{"type":"string","contentEncoding":"base64","contentMediaType":"application/json",
						"contentSchema":true}`, `"e30="`, `1`},
					{`{"type":"string","title":"t","description":"d","default":"a","examples":[1],"deprecated":true,
						"readOnly":true,"writeOnly":true,"$comment":"c","x-unknown":false}`, `"a"`, `1 null`},
				}),
			Entry("the keywords for arrays count and test their items", Check("arrays", "filter-schema"), []keywordCase{
				{`{"minItems":2}`, `[1,2] "x"`, `[1] []`},
				{`{"maxItems":2}`, `[1,2] "x"`, `[1,2,1.0]`},
				{`{"maxItems":0}`, `[]`, `[1]`},
				{`{"uniqueItems":true}`, `[1,2] [1,true,"1"]`, `[1,2,1.0] [{"a":1,"b":2},{"b":2,"a":1}]`},
				{`{"not":{"uniqueItems":true}}`, `[1,2,1.0]`, `[1,2] "x"`},
				{`{"uniqueItems":false,"type":"array"}`, `[1,2,1.0]`, `"x"`},
				{`{"items":{"type":"number"}}`, `[] [1,2] "x"`, `[1,"a"] ["a",1]`},
				{`{"prefixItems":[{"type":"number"},{"type":"string"}]}`, `[] [1] [1,"a"] [1,"a",1]`, `[1,2] ["a",1]`},
				{`{"prefixItems":[true,true],"items":false}`, `[1,"a"]`, `[1,"a",1]`},
				{`{"contains":{"type":"string"}}`, `[1,"a"] "x"`, `[] [1,2]`},
				{`{"contains":{"const":1},"minContains":2}`, `[1,"a",1]`, `[1,2]`},
				{`{"contains":{"const":1},"maxContains":1}`, `[1,2]`, `[1,"a",1] []`},
				{`{"contains":{"const":2},"minContains":0,"maxItems":1}`, `[] [1]`, `[1,2]`},
				{`{"contains":{"const":1},"minContains":0,"maxContains":0}`, `[]`, `[1]`},
				{`{"minContains":2,"maxContains":0,"minItems":1}`, `[1]`, `[]`},
				{`{"allOf":[{"prefixItems":[true]}],"unevaluatedItems":false}`, `[1]`, `[1,2]`},
				{`{"allOf":[{"items":{"type":"number"}}],"unevaluatedItems":false}`, `[1,2]`, `[1,"a"]`},
				{`{"prefixItems":[true],"unevaluatedItems":{"type":"string"}}`, `[1] [1,"a"]`, `[1,2]`},
				{`{"contains":{"const":1},"unevaluatedItems":false}`, `[1]`, `[]`},
			}),
			Entry("the keywords for objects count and test their members",
				Check("objects", "filter-schema"), []keywordCase{
					{`{"required":["a","b"]}`, `{"a":1,"b":null} []`, `{"a":1} {"b":1}`},
					{`{"required":["constructor"]}`, `{"constructor":1}`, `{}`},
					{`{"minProperties":2}`, `{"a":1,"b":null} []`, `{"a":1}`},
					{`{"maxProperties":1}`, `{"a":1} {}`, `{"a":1,"b":null}`},
					{`{"properties":{"a":{"type":"number"},"b":false}}`, `{"a":1} {} []`, `{"a":"1"} {"a":1,"b":null}`},
					{`{"properties":{"a":{"default":1}},"required":["a"]}`, `{"a":1}`, `{}`},
					{`{"properties":{"$ref":{"const":"x"},"type":false}}`, `{"$ref":"x"}`, `{"type":1}`},
					{`{"patternProperties":{"b":{"type":"null"}}}`, `{"a":1,"b":null}`, `{"b":1} {"abc":1}`},
					{`{"properties":{"a":true},"patternProperties":{"a":{"type":"number"}}}`, `{"a":1}`, `{"a":"1"}`},
					{`{"properties":{"a":true},"patternProperties":{"c$":true},"additionalProperties":false}`,
						`{"a":1} {"abc":1} []`, `{"b":1} {"constructor":1}`},
					{`{"additionalProperties":{"type":"number"},"allOf":[{"properties":{"a":true}}]}`,
						`{"a":1}`, `{"a":"1"}`},
					{`{"propertyNames":{"maxLength":1}}`, `{"a":1} {}`, `{"abc":1}`},
					{`{"dependentRequired":{"a":["b"]}}`, `{"a":1,"b":null} {"b":1}`, `{"a":1}`},
					{`{"dependentSchemas":{"b":{"required":["a"]}}}`, `{"a":1,"b":null} {}`, `{"b":1}`},
					{`{"dependentSchemas":{"a":{"properties":{"b":true}}},"properties":{"a":true},"unevaluatedProperties":false}`,
						`{"a":1,"b":null}`, `{"b":1}`},
					{`{"allOf":[{"properties":{"a":true}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`},
					// What a subschema that fails has looked at does not count as evaluated.
					{`{"anyOf":[{"properties":{"a":{"type":"string"}}},true],"unevaluatedProperties":false}`,
						`{"a":"1"} {}`, `{"a":1}`},
					{`{"$ref":"#/$defs/a","$defs":{"a":{"allOf":[{"patternProperties":{"^a":true}}]}},
						"unevaluatedProperties":{"type":"null"}}`, `{"abc":1} {"a":1,"b":null}`, `{"b":1}`},
				}),
			Entry("subschemas combine", Check("logic", "filter-schema"), []keywordCase{
				{`{"allOf":[{"minimum":2},{"maximum":5},{"type":"integer"}]}`, `2 4`, `1 6 2.5`},
				{`{"anyOf":[{"maximum":1},{"minimum":4},{"const":6}]}`, `1 4 6`, `2`},
				{`{"oneOf":[{"type":"integer"},false,{"minimum":2}]}`, `1 2.5`, `4 0.5`},
				{`{"not":{"type":"integer"}}`, `2.5`, `1`},
				{`{"not":{}}`, ``, `1`},
				{`{"if":{"minimum":4},"then":{"const":6},"else":{"const":1}}`, `6 1`, `4 2`},
				{`{"if":{"minimum":4},"then":false}`, `1`, `4`},
				{`{"if":{"minimum":4},"else":false}`, `4`, `1`},
				{`{"then":false,"else":false,"minimum":2}`, `2`, `1`},
				{`{"anyOf":[{"minimum":2}],"allOf":[{"maximum":4}],"oneOf":[true],"type":"integer"}`, `2`, `1 6 2.5`},
			}),
			Entry("references lead to other parts of it", Check("references", "filter-schema"), []keywordCase{
				{`{"$schema":"https://json-schema.org/draft/2020-12/schema","minimum":2}`, `2`, `1`},
				{`{"$ref":"#/$defs/a","maximum":5,"$defs":{"a":{"minimum":2}}}`, `2`, `1 6`},
				{`{"$ref":"#/$defs/a","$defs":{"a":{"$ref":"#/$defs/b"},"b":{"minimum":2},"c":false}}`, `2`, `1`},
				{`{"$ref":"#/$defs/a~1b~0c%25","$defs":{"a/b~c%":{"minimum":2}}}`, `2`, `1`},
				{`{"$ref":"#low","$defs":{"a":{"$anchor":"low","maximum":2}}}`, `2`, `6`},
				{`{"items":{"$ref":"#"},"type":["array","integer"]}`, `[[[1]]]`, `[[["a"]]]`},
				{`{"$dynamicAnchor":"a","items":{"$dynamicRef":"#a"},"type":["array","integer"]}`,
					`[[[1]]]`, `[[["a"]]]`},
				{`{"prefixItems":[{"type":"integer"},{"$ref":"#/prefixItems/0"}]}`, `[1,2]`, `[1,"a"]`},
				{`{"enum":[{"$ref":"#/nowhere"},2]}`, `{"$ref":"#/nowhere"} 2`, `1`},
				// Two subscriptions may use one $id for different schemas.
				{`{"$id":"urn:wakespec:same","$ref":"#/$defs/a","$defs":{"a":{"minimum":2}}}`, `6`, `1`},
				{`{"$id":"urn:wakespec:same","$ref":"#/$defs/a","$defs":{"a":{"maximum":2}}}`, `1`, `6`},
			}),
		)
	})
}

func expectKeywords(ctx SpecContext, cases []keywordCase) {
	hub := Connect(ctx)
	cases = slices.DeleteFunc(slices.Clone(cases), func(c keywordCase) bool { return isRefusedByRight(hub, c.schema) })
	var texts []string
	all := Map(cases, func(c keywordCase) Verdicts {
		v := Verdicts{Filter: ofUsualType(hub, Object{"schema": Raw(c.schema)}), Matches: map[int]bool{}}
		valid := strings.Fields(c.valid)
		for _, text := range slices.Concat(valid, strings.Fields(c.invalid)) {
			if !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
			v.Matches[slices.Index(texts, text)] = slices.Contains(valid, text)
		}
		return v
	})
	ExpectVerdicts(hub, DataOf(texts...), all)
}

// isRefusedByRight reports whether the hub uses its freedom to refuse a keyword. One that it takes has to hold.
func isRefusedByRight(hub *Hub, schema string) bool {
	if !strings.Contains(schema, `"unevaluated`) && !strings.Contains(schema, `"$dynamic`) {
		return false
	}
	return hub.TrySubscribe(Filter(ofUsualType(hub, Object{"schema": Raw(schema)}))).Status == 400
}
