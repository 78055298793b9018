package spec

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
)

// eachObject visits every object within a JSON value.
func eachObject(value gjson.Result, visit func(gjson.Result)) {
	if value.IsObject() {
		visit(value)
	}
	if value.Type == gjson.JSON {
		for _, child := range value.ForEach {
			eachObject(child, visit)
		}
	}
}

func allowsType(schema gjson.Result, name string) bool {
	for _, allowed := range schema.Get("type").Array() {
		if allowed.Str == name {
			return true
		}
	}
	return false
}

// oapi-codegen sends null for such a member unless it is told otherwise, and a null budget removes the budget.
func TestGeneratedClientsSendNoNullUnasked(t *testing.T) {
	g := NewWithT(t)
	for _, name := range strings.Fields(`ack clock delivery filter lease limits new-event new-key new-subscription
		skip subscription-patch`) {
		file := Embedded().Files["schemas/"+name+".json"]
		g.Expect(file).NotTo(BeEmpty(), name)
		eachObject(gjson.ParseBytes(file), func(schema gjson.Result) {
			if allowsType(schema, "null") || strings.Contains(schema.Get("enum").Raw, "null") {
				g.Expect(schema.Get("x-omitempty").Bool()).To(BeTrue(), "%s: %s", name, schema.Raw)
			}
		})
	}
}

// openapi-typescript reads an object of which nothing more is said as one that has no members.
func TestFreeObjectsSaySo(t *testing.T) {
	g := NewWithT(t)
	for name, file := range Embedded().Files {
		if !strings.HasPrefix(name, "schemas/") {
			continue
		}
		eachObject(gjson.ParseBytes(file), func(schema gjson.Result) {
			if allowsType(schema, "object") {
				described := schema.Get("properties").Exists() || schema.Get("additionalProperties").Exists()
				g.Expect(described).To(BeTrue(), "%s: %s", name, schema.Raw)
			}
		})
	}
}

// Redocly's lint has an error for a document with none.
func TestTheAPINamesAServer(t *testing.T) {
	NewWithT(t).Expect(string(Embedded().Files[OpenAPIFile])).To(ContainSubstring("\nservers:\n  - url: "))
}
