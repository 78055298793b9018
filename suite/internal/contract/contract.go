// Package contract validates HTTP exchanges against the standard's OpenAPI document and schemas.
//
// kin-openapi judges the document, parameters, statuses and headers. It ignores some keywords across
// files and recompiles on each call, so jsonschema judges the bodies.
package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// Contract is a loaded standard. It is safe for concurrent use.
type Contract struct {
	// Document is the OpenAPI document, with its references resolved.
	Document *openapi3.T
	routes   []route
	// schemas are the compiled ones, and sources their JSON for x-requirement, by path.
	schemas map[string]*jsonschema.Schema
	sources map[string]any
	// valid holds each validText of late.
	valid      sync.Map
	remembered atomic.Int64
	seed       maphash.Seed
}

// A route is a path of the document, split at its slashes.
type route struct {
	segments []string
	item     *openapi3.PathItem
}

// Load reads and validates the OpenAPI document and compiles the schemas. It touches no file or network.
func Load(s *spec.Spec) (*Contract, error) {
	if s == spec.Embedded() {
		return loadEmbedded()
	}
	return load(s)
}

// loadEmbedded serves a process that makes many runs.
var loadEmbedded = sync.OnceValues(func() (*Contract, error) { return load(spec.Embedded()) })

func load(s *spec.Spec) (*Contract, error) {
	c := &Contract{schemas: map[string]*jsonschema.Schema{}, sources: map[string]any{}, seed: maphash.MakeSeed()}
	err := c.compileSchemas(s)
	if err != nil {
		return nil, err
	}
	loader := openapi3.NewLoader()
	loader.IsExternalRefsAllowed = true
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, location *url.URL) ([]byte, error) {
		if data, ok := s.Files[strings.TrimPrefix(path.Clean(location.Path), "/")]; ok && location.Host == "" {
			return data, nil
		}
		return nil, fmt.Errorf("%s is not a file of the standard", location)
	}
	c.Document, err = loader.LoadFromURI(&url.URL{Path: spec.OpenAPIFile})
	if err == nil {
		err = c.Document.Validate(context.Background(), openapi3.DisableExamplesValidation())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.OpenAPIFile, err)
	}
	for template, item := range c.Document.Paths.Map() {
		c.routes = append(c.routes, route{strings.Split(template, "/"), item})
	}
	return c, nil
}

// Operations lists the routes of a hub, by id, but for those that a version other than these has added to its profile.
func (c *Contract) Operations(versions []string) []check.Operation {
	var operations []check.Operation
	for template, item := range c.Document.Paths.Map() {
		for method, op := range item.Operations() {
			if since := extension(op.Extensions, "x-since"); since != "" && !slices.Contains(versions, since) {
				continue
			}
			operation := check.Operation{ID: op.OperationID, Method: method, Path: template,
				Profile: spec.Profile(extension(op.Extensions, "x-profile")), Allowed: extensionList(op.Extensions, "x-allowed")}
			if media := requestMedia(op); media != nil {
				operation.Example, _ = json.Marshal(media.Example)
			}
			operations = append(operations, operation)
		}
	}
	slices.SortFunc(operations, func(a, b check.Operation) int { return cmp.Compare(a.ID, b.ID) })
	return operations
}

// ErrorCodes lists the codes that go with each status.
func (c *Contract) ErrorCodes() map[int][]string {
	codes := map[int][]string{}
	for _, item := range c.Document.Paths.Map() {
		for _, op := range item.Operations() {
			for key, response := range op.Responses.Map() {
				status, _ := strconv.Atoi(key)
				if list := extensionList(response.Value.Extensions, "x-codes"); list != nil {
					codes[status] = list
				}
			}
		}
	}
	return codes
}

// route finds that of a path under the base URL. One that the document lacks has no operations.
func (c *Contract) route(relative string) route {
	segments := strings.Split(relative, "/")
	matches := func(want, got string) bool { return want == got || strings.HasPrefix(want, "{") }
	for _, known := range c.routes {
		if slices.EqualFunc(known.segments, segments, matches) {
			return known
		}
	}
	return route{item: &openapi3.PathItem{}}
}

const jsonMedia = "application/json"

func requestMedia(op *openapi3.Operation) *openapi3.MediaType {
	if op.RequestBody == nil {
		return nil
	}
	return op.RequestBody.Value.Content[jsonMedia]
}

func extension(extensions map[string]any, name string) string {
	text, _ := extensions[name].(string)
	return text
}

func extensionList(extensions map[string]any, name string) []string {
	items, _ := extensions[name].([]any)
	var list []string
	for _, item := range items {
		list = append(list, fmt.Sprint(item))
	}
	return list
}
