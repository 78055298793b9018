package faults

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

// An object is free-form JSON. Its values are objects, []any, strings, json.Numbers, bools and nil. A member named
// "data", and whatever lies deeper than maxDepth, stays a json.RawMessage, so that an edit elsewhere cannot harm it.
type object map[string]any

const maxDepth = 8

// decode returns nil for anything but JSON in UTF-8.
func decode(text []byte) any {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil
	}
	return valueOf(gjson.ParseBytes(text), 0)
}

func valueOf(v gjson.Result, depth int) any {
	switch {
	case depth > maxDepth:
		return json.RawMessage(v.Raw)
	case v.IsObject():
		o := object{}
		for key, member := range v.ForEach {
			if key.Str == "data" {
				o[key.Str] = json.RawMessage(member.Raw)
			} else {
				o[key.Str] = valueOf(member, depth+1)
			}
		}
		return o
	case v.IsArray():
		items := []any{}
		for _, item := range v.ForEach {
			items = append(items, valueOf(item, depth+1))
		}
		return items
	case v.Type == gjson.Number:
		return json.Number(v.Raw)
	}
	return v.Value()
}

func encode(value any) []byte {
	text, err := jsontext.Marshal(value)
	if err != nil {
		panic(err) // a variant has put something into an object that is no JSON
	}
	return text
}

// edited returns the text of a value after a change, or the original, to the byte, if that changed nothing.
func edited(original []byte, value any, change func()) []byte {
	before := encode(value)
	change()
	if after := encode(value); !bytes.Equal(before, after) {
		return after
	}
	return original
}

func asObject(value any) object {
	o, _ := value.(object)
	return o
}

// objectsIn returns the objects of an array, or the value itself if it is an object.
func objectsIn(value any) []object {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	var objects []object
	for _, item := range items {
		if o := asObject(item); o != nil {
			objects = append(objects, o)
		}
	}
	return objects
}

func (o object) has(name string) bool {
	_, ok := o[name]
	return ok
}

// text returns a string, or the digits of a number, as a cursor may be either.
func (o object) text(name string) string {
	if n, ok := o[name].(json.Number); ok {
		return n.String()
	}
	s, _ := o[name].(string)
	return s
}

// number returns a number, or a string read as one, or 0.
func (o object) number(name string) float64 {
	n, _ := strconv.ParseFloat(o.text(name), 64)
	return n
}

// child returns a member that is an object, or nil, which can be read but not written.
func (o object) child(name string) object { return asObject(o[name]) }

// children returns the objects in a member that is an array.
func (o object) children(name string) []object { return objectsIn(o[name]) }

func (o object) list(name string) []any {
	items, _ := o[name].([]any)
	return items
}
