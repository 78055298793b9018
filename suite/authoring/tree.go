package authoring

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"go.yaml.in/yaml/v3"
)

// maxDepth bounds the nesting of a file or an example.
const maxDepth = 100

// A node is a value of a JSON or YAML text that knows its line. A nil node is an absent one.
type node struct {
	// name is its key or index, and line is that of its key.
	name     string
	line     int
	parent   *node
	children []*node
	// value is the whole of it, as encoding/json decodes with UseNumber.
	value any
}

func (n *node) get(names ...string) *node {
	for _, name := range names {
		var found *node
		for _, child := range n.items() {
			if child.name == name {
				found = child
			}
		}
		n = found
	}
	return n
}

func (n *node) items() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

func (n *node) text() string {
	if n == nil {
		return ""
	}
	text, _ := n.value.(string)
	return text
}

// at follows a JSON Pointer. Where that leads nowhere, it returns the last node on the way.
func (n *node) at(pointer string) (last *node, whole bool) {
	for _, token := range strings.Split(pointer, "/")[1:] {
		next := n.get(jsonpointer.Unescape(token))
		if next == nil {
			return n, false
		}
		n = next
	}
	return n, true
}

func (n *node) pointer() string {
	if n.parent == nil {
		return ""
	}
	return n.parent.pointer() + "/" + jsonpointer.Escape(n.name)
}

// all lists the node and those under it, but for what lies in examples and other literal values.
func (n *node) all() []*node {
	nodes := []*node{n}
	if !n.isKeyword("example", "examples", "const", "enum", "default") {
		for _, child := range n.children {
			nodes = append(nodes, child.all()...)
		}
	}
	return nodes
}

// keywords lists the uses of a keyword among all.
func (n *node) keywords(name string) []*node {
	return slices.DeleteFunc(n.all(), func(each *node) bool { return !each.isKeyword(name) })
}

// isKeyword tells a keyword from a member of a body that has the same name.
func (n *node) isKeyword(names ...string) bool {
	return slices.Contains(names, n.name) && n.parent != nil && !n.parent.isKeyword("properties")
}

// gather sets the value of an object or an array from its children.
func (n *node) gather(isObject bool) *syntaxError {
	members, items := map[string]any{}, []any{}
	for _, child := range n.children {
		if _, twice := members[child.name]; twice {
			return &syntaxError{child.line, fmt.Sprintf("the key %q is given twice", child.name)}
		}
		child.parent, members[child.name], items = n, child.value, append(items, child.value)
	}
	if n.value = items; isObject {
		n.value = members
	}
	return nil
}

type syntaxError struct {
	line    int
	problem string
}

func tooDeep(line int) *syntaxError {
	return &syntaxError{line, fmt.Sprintf("nested more than %d levels deep", maxDepth)}
}

// parseJSON numbers the text's lines from firstLine.
func parseJSON(text []byte, firstLine int) (*node, *syntaxError) {
	var invalid *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &invalid) {
		return nil, &syntaxError{firstLine + bytes.Count(text[:max(invalid.Offset-1, 0)], []byte("\n")), "not JSON: " + err.Error()}
	}
	p := &jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: firstLine}
	p.decoder.UseNumber()
	return p.value(0)
}

// A jsonParser reads a text that is known to be valid.
type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	// line is that of the offset counted.
	line    int
	counted int64
}

func (p *jsonParser) token() json.Token {
	token, _ := p.decoder.Token()
	p.line += bytes.Count(p.text[p.counted:p.decoder.InputOffset()], []byte("\n"))
	p.counted = p.decoder.InputOffset()
	return token
}

func (p *jsonParser) value(depth int) (*node, *syntaxError) {
	token := p.token()
	n := &node{line: p.line, value: token}
	opening, nested := token.(json.Delim)
	if !nested {
		return n, nil
	} else if depth == maxDepth {
		return nil, tooDeep(p.line)
	}
	for p.decoder.More() {
		name, keyLine := strconv.Itoa(len(n.children)), 0
		if opening == '{' {
			name, _ = p.token().(string)
			keyLine = p.line
		}
		child, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		if child.name = name; keyLine > 0 {
			child.line = keyLine
		}
		n.children = append(n.children, child)
	}
	p.token()
	return n, n.gather(opening == '{')
}

var yamlLine = regexp.MustCompile(`(?s)line (\d+): ([^\n]*)`)

func parseYAML(text []byte) (*node, *syntaxError) {
	var document yaml.Node
	// Decoding to a value refuses aliases that contain themselves or multiply without bound.
	err := yaml.Unmarshal(text, new(any))
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		if m := yamlLine.FindStringSubmatch(err.Error()); m != nil {
			line, _ := strconv.Atoi(m[1])
			return nil, &syntaxError{line, "not YAML: " + m[2]}
		}
		return nil, &syntaxError{1, "not YAML: " + err.Error()}
	} else if len(document.Content) == 0 {
		return nil, &syntaxError{1, "the file is empty"}
	}
	return fromYAML(document.Content[0], 0)
}

func fromYAML(y *yaml.Node, depth int) (*node, *syntaxError) {
	n := &node{line: y.Line, value: y.Value}
	switch {
	case depth > maxDepth:
		return nil, tooDeep(y.Line)
	case y.Kind == yaml.AliasNode:
		return fromYAML(y.Alias, depth+1)
	case y.Kind == yaml.ScalarNode:
		if tag := y.ShortTag(); tag == "!!null" || tag == "!!bool" || tag == "!!int" || tag == "!!float" {
			_ = y.Decode(&n.value) // the whole text has been decoded once
			if number, err := json.Marshal(n.value); err != nil {
				return nil, &syntaxError{y.Line, y.Value + " is no JSON value"}
			} else if tag == "!!int" || tag == "!!float" {
				n.value = json.Number(number)
			}
		}
		return n, nil
	}
	for i := 0; i < len(y.Content); i++ {
		name, line := strconv.Itoa(i), y.Content[i].Line
		if y.Kind == yaml.MappingNode {
			name = y.Content[i].Value
			i++
		}
		child, err := fromYAML(y.Content[i], depth+1)
		if err != nil {
			return nil, err
		}
		child.name, child.line = name, line
		n.children = append(n.children, child)
	}
	return n, n.gather(y.Kind == yaml.MappingNode)
}
