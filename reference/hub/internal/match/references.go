package match

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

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
