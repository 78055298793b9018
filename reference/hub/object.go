package hub

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	maxDepth   = 128
	maxMembers = 10_000
)

// object reads a JSON object strictly: names have case, null is a value, and nothing is dropped in silence.
// Its readers take a member out and report whether it was there and good. The first error is kept for finish.
type object struct {
	path    string
	members []member
	err     *error
}

type member struct {
	name  string
	value gjson.Result
}

func parseObject(body []byte) (*object, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err := checkJSON(body); err != nil {
		return nil, err
	}
	root := gjson.ParseBytes(body)
	if !root.IsObject() {
		return nil, invalid("the body must be a JSON object")
	}
	o := newObject("", root, new(error))
	return o, *o.err
}

func checkJSON(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return invalid("the body is not UTF-8")
	case tooDeep(text):
		return invalid("the body nests more than %d levels deep", maxDepth)
	case !gjson.ValidBytes(text):
		return invalid("the body is not JSON: %v", json.Unmarshal(text, new(json.RawMessage)))
	}
	return nil
}

// tooDeep runs before anything that recurses.
func tooDeep(text []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}

func newObject(path string, value gjson.Result, err *error) *object {
	o := &object{path: path, err: err, members: make([]member, 0, 6)}
	seen := map[string]bool{}
	value.ForEach(func(name, value gjson.Result) bool {
		if seen[name.Str] {
			o.reject(name.Str, "is given twice")
		} else if len(seen) == maxMembers {
			o.reject(name.Str, "is past the limit of %d members", maxMembers)
		}
		seen[name.Str] = true
		o.members = append(o.members, member{name.Str, value})
		return *err == nil
	})
	return o
}

func (o *object) reject(name, format string, args ...any) bool {
	if *o.err == nil {
		*o.err = invalid("%q "+format, append([]any{o.path + name}, args...)...)
	}
	return false
}

func (o *object) index(name string) int {
	return slices.IndexFunc(o.members, func(m member) bool { return m.name == name })
}

func (o *object) require(names ...string) {
	for _, name := range names {
		if o.index(name) < 0 {
			o.reject(name, "is required")
		}
	}
}

// finish returns the first error, of which a member that no reader took is one.
func (o *object) finish() error {
	if len(o.members) > 0 {
		o.reject(o.members[0].name, "is not a member that the hub accepts here")
	}
	return *o.err
}

func (o *object) take(name string) (gjson.Result, bool) {
	i := o.index(name)
	if i < 0 {
		return gjson.Result{}, false
	}
	value := o.members[i].value
	o.members = slices.Delete(o.members, i, i+1)
	return value, true
}

func (o *object) takeNull(name string) bool {
	if i := o.index(name); i < 0 || o.members[i].value.Type != gjson.Null {
		return false
	}
	_, given := o.take(name)
	return given
}

func (o *object) text(name string, into *string) bool {
	value, given := o.take(name)
	if given && value.Type != gjson.String {
		return o.reject(name, "must be a string")
	}
	if given {
		*into = value.Str
	}
	return given
}

func (o *object) array(name string) []gjson.Result {
	value, given := o.take(name)
	if given && !value.IsArray() {
		o.reject(name, "must be an array")
		return nil
	}
	return value.Array()
}

func (o *object) texts(name string, into *[]string) {
	for _, item := range o.array(name) {
		if item.Type != gjson.String {
			o.reject(name, "must be an array of strings")
		}
		*into = append(*into, item.Str)
	}
}

func (o *object) number(name string, into *float64, least, most float64) bool {
	value, given := o.take(name)
	if given && (value.Type != gjson.Number || value.Num < least || value.Num > most) {
		return o.reject(name, "must be a number from %.0f to %.0f", least, most)
	}
	if given {
		*into = value.Num
	}
	return given
}

func (o *object) positive(name string, into *float64, most float64) {
	if o.number(name, into, 0, most) && *into == 0 {
		o.reject(name, "must be above 0")
	}
}

func (o *object) integer(name string, into *int, least, most float64) bool {
	var n float64
	if !o.number(name, &n, least, most) {
		return false
	}
	*into = int(n)
	return n == math.Trunc(n) || o.reject(name, "must be a whole number")
}

// child reads a member that is itself an object, all of whose members read has to take.
func (o *object) child(name string, read func(*object)) bool {
	value, given := o.take(name)
	return given && o.nested(name, value, read)
}

func (o *object) nested(name string, value gjson.Result, read func(*object)) bool {
	if !value.IsObject() {
		return o.reject(name, "must be an object")
	}
	inner := newObject(o.path+name+".", value, o.err)
	read(inner)
	return inner.finish() == nil
}
