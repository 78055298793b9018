package authoring

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/contract"
)

// fileSchemas describe files, so no route refers to them.
var fileSchemas = []string{"schemas/baseline.json", "schemas/report.json"}

// The keywords of JSON Schema 2020-12, by what they hold. It ignores all others, so a misspelt one would test nothing.
var (
	holdsSchema  = strings.Fields("items contains additionalProperties propertyNames if then else not unevaluatedItems unevaluatedProperties contentSchema")
	holdsSchemas = strings.Fields("$defs properties patternProperties dependentSchemas prefixItems allOf anyOf oneOf")
	holdsValue   = strings.Fields(`$schema $id $ref $anchor $dynamicRef $dynamicAnchor $vocabulary $comment type const enum multipleOf maximum
		exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties
		minProperties required dependentRequired title description default deprecated readOnly writeOnly examples format contentEncoding contentMediaType`)
)

// extensions are the other keywords that openapi.yaml explains.
var extensions = []string{"x-requirement", "x-omitempty"}

// eachSchema visits a schema and those within it.
func eachSchema(n *node, visit func(*node)) {
	visit(n)
	for _, child := range n.items() {
		if slices.Contains(holdsSchema, child.name) {
			eachSchema(child, visit)
		} else if slices.Contains(holdsSchemas, child.name) {
			for _, inner := range child.items() {
				eachSchema(inner, visit)
			}
		}
	}
}

func (l *linter) checkSchemas() {
	meta := jsonschema.MustCompile(jsonschema.Draft2020.URL()) // built into the library
	for file, tree := range l.trees {
		if !isSchema(file) {
			continue
		}
		l.validate(file, tree, meta, "not a valid schema")
		eachSchema(tree, func(schema *node) {
			if _, isObject := schema.value.(map[string]any); !isObject {
				return
			}
			for _, keyword := range schema.items() {
				if !slices.Contains(slices.Concat(holdsSchema, holdsSchemas, holdsValue, extensions), keyword.name) {
					l.add(file, keyword.line, "%q is no keyword of JSON Schema, and would be ignored", keyword.name)
				}
			}
		})
	}
}

// validate reports, once for each place, where a value departs from a schema.
func (l *linter) validate(file string, value *node, schema *jsonschema.Schema, lead string) {
	reported := map[string]bool{}
	var report func(*jsonschema.ValidationError)
	report = func(e *jsonschema.ValidationError) {
		if len(e.Causes) == 0 && !reported[e.InstanceLocation] {
			reported[e.InstanceLocation] = true
			pointer, _ := url.PathUnescape(e.InstanceLocation) // the library escaped it
			at, _ := value.at(pointer)
			l.add(file, at.line, "%s: at %s: %s", lead, cmp.Or(pointer, "the top"), e.Message)
		}
		for _, cause := range e.Causes {
			report(cause)
		}
	}
	err := schema.Validate(value.value)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		report(invalid)
	} else if err != nil {
		l.add(file, value.line, "%s: %v", lead, err)
	}
}

// target splits a reference that stands in a file.
func target(from, reference string) (file, fragment string) {
	file, fragment, _ = strings.Cut(reference, "#")
	fragment, _ = url.PathUnescape(fragment) // the compiler reports a malformed one
	if file == "" {
		return from, fragment
	}
	return path.Join(path.Dir(from), file), fragment
}

func (l *linter) checkReferences() {
	for from, tree := range l.trees {
		for _, n := range tree.keywords("$ref") {
			file, fragment := target(from, n.text())
			if l.trees[file] == nil {
				l.add(from, n.line, "the reference %q names no file of the standard", n.text())
			} else if _, whole := l.trees[file].at(fragment); !whole {
				l.add(from, n.line, "the reference %q names nothing", n.text())
			}
		}
	}
}

// checkUse finds schemas that no route reaches, and bodies that a run could not validate.
func (l *linter) checkUse() {
	used := map[string]bool{}
	var use func(file string)
	use = func(file string) {
		if used[file] || l.trees[file] == nil {
			return
		}
		used[file] = true
		for _, n := range l.trees[file].keywords("$ref") {
			next, _ := target(file, n.text())
			use(next)
		}
	}
	for _, file := range append([]string{spec.OpenAPIFile}, fileSchemas...) {
		use(file)
	}
	for file := range l.trees {
		if !used[file] {
			l.add(file, 1, "no route refers to this schema, so nothing is held to it")
		}
	}
	for _, n := range l.trees[spec.OpenAPIFile].all() {
		if schema := n.get("schema"); n.name == "application/json" && schema != nil {
			if file := path.Clean(schema.get("$ref").text()); !isSchema(file) || l.trees[file] == nil {
				l.add(spec.OpenAPIFile, schema.line, "the schema of a body has to be a $ref to a whole file in schemas/")
			}
		} else if n.isKeyword("description") && normativeWord.MatchString(n.text()) {
			l.add(spec.OpenAPIFile, n.line, "%s stands outside any requirement; only %s is normative", normativeWord.FindString(n.text()), spec.ProseFile)
		}
	}
}

// checkDocument loads the standard as a run does.
func (l *linter) checkDocument() {
	_, err := contract.Load(l.spec)
	if err == nil {
		return
	}
	file, message, _ := strings.Cut(err.Error(), ": ")
	if l.trees[file] == nil {
		file, message = spec.OpenAPIFile, err.Error()
	}
	message, _, _ = strings.Cut(message, "\n")
	l.add(file, mentioned(l.trees[file], message).line, "not valid: %s", message)
}

var messageWord = regexp.MustCompile(`[^\s:"'\[\],]+`)

// mentioned finds the node that a message leads to, for kin-openapi says "invalid paths: invalid path /x: invalid operation GET: ...".
func mentioned(n *node, message string) *node {
	for _, word := range messageWord.FindAllString(message, -1) {
		if next := cmp.Or(n.get(word), n.get(strings.ToLower(word)), n.get(word+"s")); next != nil {
			n = next
		}
	}
	return n
}

func (l *linter) checkExamples(p prose) {
	asJSON := map[string][]byte{}
	for file, tree := range l.trees {
		asJSON[file], _ = json.Marshal(tree.value) // a tree holds only JSON values
	}
	compiler := contract.NewCompiler(asJSON)
	check := func(file string, example *node, schemaFile string, schema *node) {
		location := url.URL{Fragment: schema.pointer()}
		compiled, err := compiler.Compile(contract.SchemaBase + schemaFile + location.String())
		if err != nil {
			l.add(schemaFile, schema.line, "not a valid schema: %v", err)
			return
		}
		name := "its schema"
		if schema.parent == nil {
			name = schemaFile
		}
		l.validate(file, example, compiled, "the example does not satisfy "+cmp.Or(schema.get("$ref").text(), name))
	}
	checkAll := func(file string, schema *node, examples ...*node) {
		for _, example := range examples {
			if example != nil {
				check(file, example, file, schema)
			}
		}
	}
	checkWithin := func(file string, outer *node) {
		eachSchema(outer, func(schema *node) {
			checkAll(file, schema, schema.get("examples").items()...)
			checkAll(file, schema, schema.get("example"))
		})
	}

	for file, tree := range l.trees {
		if isSchema(file) {
			checkWithin(file, tree)
		}
	}
	for _, schema := range l.trees[spec.OpenAPIFile].keywords("schema") {
		checkWithin(spec.OpenAPIFile, schema)
		checkAll(spec.OpenAPIFile, schema, schema.parent.get("example"))
		for _, named := range schema.parent.get("examples").items() {
			checkAll(spec.OpenAPIFile, schema, l.resolved(named).get("value"))
		}
	}
	for _, block := range p.blocks {
		if example, file := l.proseExample(block); example != nil {
			check(spec.ProseFile, example, file, l.trees[file])
		}
	}
}

// proseExample parses a block of JSON, and returns it with the file of its schema.
func (l *linter) proseExample(block fencedBlock) (*node, string) {
	if len(block.info) == 0 || !strings.EqualFold(block.info[0], "json") {
		return nil, ""
	} else if len(block.info) != 2 {
		l.add(spec.ProseFile, block.line, "this example names no schema; write ```json NAME for schemas/NAME.json")
		return nil, ""
	}
	file := "schemas/" + block.info[1] + ".json"
	if l.trees[file] == nil {
		l.add(spec.ProseFile, block.line, "this example is of %s, which does not exist", file)
		return nil, ""
	}
	example, err := parseJSON([]byte(block.text), block.line+1)
	if err != nil {
		l.add(spec.ProseFile, err.line, "%s", err.problem)
		return nil, ""
	}
	return example, file
}
