// Package strictjson reads the JSON objects of requests: names have case, null is a value, and nothing is
// dropped in silence. Its errors are answers for the client.
package strictjson

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/httpapi"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

const (
	maxDepth   = 128
	maxMembers = 10_000
)

// Object is a JSON object. Its readers take a member out, and report whether it was there and good.
// The first error is kept for Finish.
type Object struct {
	// Members are those that no reader has taken.
	Members []Member
	path    string
	err     *error
}

// Member is a name and its value.
type Member struct {
	Name  string
	Value gjson.Result
}

// Parse reads a body that has to be one object.
func Parse(body []byte) (*Object, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err := Check(body); err != nil {
		return nil, err
	}
	root := gjson.ParseBytes(body)
	if !root.IsObject() {
		return nil, httpapi.Invalid.Errorf("the body must be a JSON object")
	}
	o := newObject("", root, new(error))
	return o, *o.err
}

// Check refuses a text that is not JSON in UTF-8, or that nests too deeply.
func Check(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return httpapi.Invalid.Errorf("the body is not UTF-8")
	case jsontext.Depth(text) > maxDepth: // before anything that recurses
		return httpapi.Invalid.Errorf("the body nests more than %d levels deep", maxDepth)
	case !gjson.ValidBytes(text):
		return httpapi.Invalid.Errorf("the body is not JSON: %v", json.Unmarshal(text, new(json.RawMessage)))
	}
	return nil
}

func newObject(path string, value gjson.Result, err *error) *Object {
	o := &Object{path: path, err: err, Members: make([]Member, 0, 6)}
	seen := map[string]bool{}
	value.ForEach(func(name, value gjson.Result) bool {
		if seen[name.Str] {
			o.Reject(name.Str, "is given twice")
		} else if len(seen) == maxMembers {
			o.Reject(name.Str, "is past the limit of %d members", maxMembers)
		}
		seen[name.Str] = true
		o.Members = append(o.Members, Member{name.Str, value})
		return *err == nil
	})
	return o
}

// Reject notes what is wrong with a member, and returns false.
func (o *Object) Reject(name, format string, args ...any) bool {
	if *o.err == nil {
		*o.err = httpapi.Invalid.Errorf("%q "+format, append([]any{o.path + name}, args...)...)
	}
	return false
}

func (o *Object) index(name string) int {
	return slices.IndexFunc(o.Members, func(m Member) bool { return m.Name == name })
}

// Has reports whether the member is there.
func (o *Object) Has(name string) bool { return o.index(name) >= 0 }

// Require rejects each of the members that is absent.
func (o *Object) Require(names ...string) {
	for _, name := range names {
		if !o.Has(name) {
			o.Reject(name, "is required")
		}
	}
}

// Err returns the first error so far.
func (o *Object) Err() error { return *o.err }

// Finish returns the first error, of which a member that no reader took is one.
func (o *Object) Finish() error {
	if len(o.Members) > 0 {
		o.Reject(o.Members[0].Name, "is not a member that the hub accepts here")
	}
	return *o.err
}

// Take reads a member of any type.
func (o *Object) Take(name string) (gjson.Result, bool) {
	i := o.index(name)
	if i < 0 {
		return gjson.Result{}, false
	}
	value := o.Members[i].Value
	o.Members = slices.Delete(o.Members, i, i+1)
	return value, true
}

// TakeNull reads a member only if it is null.
func (o *Object) TakeNull(name string) bool {
	if i := o.index(name); i < 0 || o.Members[i].Value.Type != gjson.Null {
		return false
	}
	_, given := o.Take(name)
	return given
}

// Text reads a string. That is a copy, since a part of the body would keep the whole in memory.
func (o *Object) Text(name string, into *string) bool {
	value, given := o.Take(name)
	if given && value.Type != gjson.String {
		return o.Reject(name, "must be a string")
	}
	if given {
		*into = strings.Clone(value.Str)
	}
	return given
}

// Array reads an array.
func (o *Object) Array(name string) []gjson.Result {
	value, given := o.Take(name)
	if given && !value.IsArray() {
		o.Reject(name, "must be an array")
		return nil
	}
	return value.Array()
}

// Texts reads an array of strings.
func (o *Object) Texts(name string, into *[]string) {
	for _, item := range o.Array(name) {
		if item.Type != gjson.String {
			o.Reject(name, "must be an array of strings")
		}
		*into = append(*into, strings.Clone(item.Str))
	}
}

// Number reads a number within bounds.
func (o *Object) Number(name string, into *float64, least, most float64) bool {
	value, given := o.Take(name)
	if given && (value.Type != gjson.Number || value.Num < least || value.Num > most) {
		return o.Reject(name, "must be a number from %.0f to %.0f", least, most)
	}
	if given {
		*into = value.Num
	}
	return given
}

// Positive reads a number above 0.
func (o *Object) Positive(name string, into *float64, most float64) {
	if o.Number(name, into, 0, most) && *into == 0 {
		o.Reject(name, "must be above 0")
	}
}

// Integer reads a whole number within bounds.
func (o *Object) Integer(name string, into *int, least, most float64) bool {
	var n float64
	if !o.Number(name, &n, least, most) {
		return false
	}
	*into = int(n)
	return n == math.Trunc(n) || o.Reject(name, "must be a whole number")
}

// Child reads a member that is itself an object, all of whose members read has to take.
func (o *Object) Child(name string, read func(*Object)) {
	if value, given := o.Take(name); given {
		o.Nested(name, value, read)
	}
}

// Nested is Child for a value that was taken already, such as an item of an array.
func (o *Object) Nested(name string, value gjson.Result, read func(*Object)) {
	if !value.IsObject() {
		o.Reject(name, "must be an object")
		return
	}
	inner := newObject(o.path+name+".", value, o.err)
	read(inner)
	_ = inner.Finish() // the error is also o's
}
