package authoring

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

const errorSchema = "schemas/error.json"

var (
	routeMention = regexp.MustCompile("`(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (/[^`?\\s]*)\\??([^`\\s]*)`")
	routeRow     = regexp.MustCompile(`^\s*\|\s*` + routeMention.String() + `\s*\|(.*)`)
	statusNumber = regexp.MustCompile(`\b[1-5]\d\d\b`)
	errorRow     = regexp.MustCompile("^\\s*\\|\\s*([45]\\d\\d)\\s*\\|\\s*`([^`]+)`\\s*\\|")
	errorMention = regexp.MustCompile("\\b([45]\\d\\d)\\s+`([a-z_]+)`")
)

// operations returns those of the OpenAPI document, by their method and path.
func (l *linter) operations() map[string]*node {
	operations := map[string]*node{}
	for _, item := range l.trees[spec.OpenAPIFile].get("paths").items() {
		for _, operation := range item.items() {
			if slices.Contains([]string{"get", "head", "post", "put", "patch", "delete", "options", "trace"}, operation.name) {
				operations[strings.ToUpper(operation.name)+" "+item.name] = operation
			}
		}
	}
	return operations
}

// resolved follows a reference within the OpenAPI document.
func (l *linter) resolved(n *node) *node {
	if pointer, local := strings.CutPrefix(n.get("$ref").text(), "#"); local {
		n, _ = l.trees[spec.OpenAPIFile].at(pointer)
	}
	return n
}

func (l *linter) checkRoutes(p prose) {
	operations, inTable := l.operations(), map[string]bool{}
	for _, line := range p.lines {
		for _, m := range routeMention.FindAllStringSubmatch(line.text, -1) {
			if route := m[1] + " " + m[2]; operations[route] == nil {
				l.add(spec.ProseFile, line.number, "the route %s is not in %s", route, spec.OpenAPIFile)
			}
		}
		if m := routeRow.FindStringSubmatch(line.text); m != nil && operations[m[1]+" "+m[2]] != nil {
			route := m[1] + " " + m[2]
			inTable[route] = true
			l.compareRow(line, route, m[3], m[4], operations[route])
		}
	}
	for route, operation := range operations {
		if !inTable[route] {
			l.add(spec.OpenAPIFile, operation.line, "the route %s is in no table of routes in %s", route, spec.ProseFile)
		}
		if len(operation.get("x-allowed").items()) == 0 {
			l.add(spec.OpenAPIFile, operation.line, "%s has no x-allowed, so nothing tests who may call it", route)
		}
	}
}

func (l *linter) compareRow(line proseLine, route, query, answer string, operation *node) {
	if profile := spec.Profile(operation.get("x-profile").text()); !profile.Known() || line.profile != "" && profile != line.profile {
		l.add(spec.OpenAPIFile, operation.line, "%s has the x-profile %q, but %s:%d lists it under %q", route, profile, spec.ProseFile, line.number, line.profile)
	}
	var parameters, successes []string
	for _, parameter := range slices.Concat(operation.parent.get("parameters").items(), operation.get("parameters").items()) {
		if parameter = l.resolved(parameter); parameter.get("in").text() == "query" {
			parameters = append(parameters, parameter.get("name").text())
		}
	}
	inRow, _ := url.ParseQuery(query) // what does not parse is missing from the comparison
	if slices.Sort(parameters); !slices.Equal(parameters, slices.Sorted(maps.Keys(inRow))) {
		l.add(spec.ProseFile, line.number, "%s has the parameters %v here, but %v in %s", route, slices.Sorted(maps.Keys(inRow)), parameters, spec.OpenAPIFile)
	}
	for _, response := range operation.get("responses").items() {
		if strings.HasPrefix(response.name, "2") {
			successes = append(successes, response.name)
		}
	}
	statuses := statusNumber.FindAllString(answer, -1)
	if slices.ContainsFunc(statuses, func(status string) bool { return operation.get("responses", status) == nil }) ||
		slices.ContainsFunc(successes, func(status string) bool { return !slices.Contains(statuses, status) }) {
		l.add(spec.ProseFile, line.number, "%s answers %v here, but succeeds with %v in %s", route, statuses, successes, spec.OpenAPIFile)
	}
}

type errorCode struct{ status, code string }

// checkErrorCodes compares the table of errors with the rest of the prose, with x-codes and with the schema of an error.
func (l *linter) checkErrorCodes(p prose) {
	table, named := map[errorCode]int{}, map[string]bool{}
	for _, line := range p.lines {
		if m := errorRow.FindStringSubmatch(line.text); m != nil {
			table[errorCode{m[1], m[2]}], named[m[2]] = line.number, true
		}
	}
	for i, line := range p.lines {
		text := line.text
		if i+1 < len(p.lines) {
			text += " " + p.lines[i+1].text // a status and its code may be parted by a line break
		}
		for _, m := range errorMention.FindAllStringSubmatchIndex(text, -1) {
			if e := (errorCode{text[m[2]:m[3]], text[m[4]:m[5]]}); m[0] < len(line.text) && table[e] == 0 {
				l.add(spec.ProseFile, line.number, "%s %s is not in the table of errors", e.status, e.code)
			}
		}
	}

	documented := map[errorCode]bool{}
	for _, operation := range l.operations() {
		for _, response := range operation.get("responses").items() {
			for _, code := range l.resolved(response).get("x-codes").items() {
				e := errorCode{response.name, code.text()}
				if documented[e] = true; table[e] == 0 {
					l.add(spec.OpenAPIFile, code.line, "%s %s is not in the table of errors in %s", e.status, e.code, spec.ProseFile)
				}
			}
		}
	}
	enum := l.trees[errorSchema].get("properties", "code", "enum").items()
	for _, code := range enum {
		if !named[code.text()] {
			l.add(errorSchema, code.line, "the code %s is not in the table of errors in %s", code.text(), spec.ProseFile)
		}
	}
	for e, line := range table {
		if !documented[e] {
			l.add(spec.ProseFile, line, "%s %s is in the x-codes of no response in %s", e.status, e.code, spec.OpenAPIFile)
		}
		if !slices.ContainsFunc(enum, func(code *node) bool { return code.text() == e.code }) {
			l.add(spec.ProseFile, line, "the code %s is not in the enum of %s", e.code, errorSchema)
		}
	}
}
