package site

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakespec/wakespec/spec"
)

// route is an operation of the OpenAPI document.
type route struct {
	Method, Path string
	ID           string               `yaml:"operationId"`
	Summary      string               `yaml:"summary"`
	Profile      spec.Profile         `yaml:"x-profile"`
	Since        string               `yaml:"x-since"`
	Allowed      []string             `yaml:"x-allowed"`
	Parameters   []component          `yaml:"parameters"`
	Body         component            `yaml:"requestBody"`
	Responses    map[string]component `yaml:"responses"`
	line         int
}

// component is a parameter, a body or an answer.
type component struct {
	Ref         string `yaml:"$ref"`
	Name        string `yaml:"name"`
	In          string `yaml:"in"`
	Description string `yaml:"description"`
	Content     map[string]struct {
		Schema struct {
			Ref string `yaml:"$ref"`
		} `yaml:"schema"`
	} `yaml:"content"`
}

// Schema is the file that describes its JSON, if one does.
func (c component) Schema() string {
	file, _, _ := strings.Cut(c.Content["application/json"].Schema.Ref, "#")
	return file
}

type openAPI struct {
	Paths      map[string]map[string]yaml.Node `yaml:"paths"`
	Webhooks   map[string]map[string]yaml.Node `yaml:"webhooks"`
	Components struct {
		Parameters map[string]component `yaml:"parameters"`
		Responses  map[string]component `yaml:"responses"`
	} `yaml:"components"`
}

// readRoutes returns the routes in the order of the document.
func readRoutes(s *spec.Spec) ([]route, error) {
	var doc openAPI
	if err := yaml.Unmarshal(s.Files[spec.OpenAPIFile], &doc); err != nil {
		return nil, fmt.Errorf("%s: %w", spec.OpenAPIFile, err)
	}
	items := maps.Clone(doc.Paths)
	for name, item := range doc.Webhooks {
		items["(webhook: "+name+")"] = item
	}
	var routes []route
	for where, item := range items {
		for method, node := range item {
			if node.Kind != yaml.MappingNode { // the path's own parameters
				continue
			}
			r := route{Method: strings.ToUpper(method), Path: where, line: node.Line}
			if err := node.Decode(&r); err != nil {
				return nil, fmt.Errorf("%s: %w", spec.OpenAPIFile, err)
			}
			for i, c := range r.Parameters {
				r.Parameters[i] = resolve(c, doc.Components.Parameters)
			}
			for status, c := range r.Responses {
				r.Responses[status] = resolve(c, doc.Components.Responses)
			}
			r.Since = cmp.Or(r.Since, firstVersionWith(s, r.Profile))
			routes = append(routes, r)
		}
	}
	slices.SortFunc(routes, func(a, b route) int { return cmp.Compare(a.line, b.line) })
	return routes, nil
}

func resolve(c component, shared map[string]component) component {
	if c.Ref == "" {
		return c
	}
	return shared[path.Base(c.Ref)]
}

func firstVersionWith(s *spec.Spec, p spec.Profile) string {
	for _, version := range s.Versions() {
		if slices.Contains(s.At(version).Profiles(), p) {
			return version
		}
	}
	return s.Version
}

// Later reports whether a version after the first added it.
func (r route) Later() bool { return r.Since != spec.FirstVersion }
