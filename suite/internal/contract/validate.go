package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// The requirements that no schema carries.
const (
	statusRequirement = "documented-statuses"
	jsonRequirement   = "json-answers"
	errorRequirement  = "error-format"
)

// Violation is one way in which an exchange departs from the standard.
type Violation = check.Violation

// ValidateAll judges the exchanges of one check. It returns the first violation of each kind.
func (c *Contract) ValidateAll(exchanges []*check.Exchange) []Violation {
	var found []Violation
	for i, e := range exchanges {
		for _, v := range c.Validate(e) {
			v.Index = i
			v.Kind = fmt.Sprintf("%s: %s", c.occasion(e), cmp.Or(v.Kind, v.Expected))
			same := func(w Violation) bool { return w.Requirement == v.Requirement && w.Kind == v.Kind }
			if len(found) < maxViolations && !slices.ContainsFunc(found, same) {
				found = append(found, v)
			}
		}
	}
	return found
}

const maxViolations = 200

// occasion names an exchange by its route and its status.
func (c *Contract) occasion(e *check.Exchange) string {
	if e.Push {
		return "a push"
	}
	return fmt.Sprintf("%d to %s %s", e.Status, e.Method, strings.Join(c.route(e.Path).segments, "/"))
}

// Validate judges one answered exchange with a hub.
func (c *Contract) Validate(e *check.Exchange) []Violation {
	if push := c.Document.Webhooks["ping"]; e.Push && push != nil && push.Post != nil && requestMedia(push.Post) != nil {
		return c.ValidateJSON(SchemaPath(requestMedia(push.Post).Schema), e.RequestBody)
	}
	item := c.route(e.Path).item
	op := item.GetOperation(e.Method)
	if op == nil || e.Status == 0 {
		return nil
	}
	if e.Status == http.StatusBadRequest && noClientWouldMake(e.URL) {
		return nil
	}
	response := op.Responses.Status(e.Status)
	if response == nil {
		return []Violation{{Requirement: statusRequirement, OfStatus: true, Actual: fmt.Sprint(e.Status),
			Kind:     "a status that the route does not list",
			Expected: "one of " + strings.Join(slices.Sorted(maps.Keys(op.Responses.Map())), ", ")}}
	}
	address, err := url.Parse(e.URL)
	if err != nil {
		return nil
	}
	input := &openapi3filter.RequestValidationInput{
		Route:   &routers.Route{Spec: noDialect, PathItem: item, Operation: op, Method: e.Method},
		Request: &http.Request{Method: e.Method, URL: address},
	}
	violations := append(c.headers(e, input, response.Value), c.body(e, response.Value)...)
	if e.Status < http.StatusMultipleChoices {
		violations = append(violations, c.acceptedRequest(e, input)...)
	}
	return violations
}

// noDialect makes kin-openapi judge parameters and headers by itself. For OpenAPI 3.1 it would compile a schema for
// each value.
var noDialect = &openapi3.T{}

// noClientWouldMake reports a URL that a proxy may refuse in the hub's place.
func noClientWouldMake(address string) bool {
	text, err := url.PathUnescape(address)
	return err != nil || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl)
}

func (c *Contract) headers(e *check.Exchange, input *openapi3filter.RequestValidationInput, response *openapi3.Response) []Violation {
	for name, header := range response.Headers {
		requirement := extension(header.Value.Extensions, "x-requirement")
		if requirement == "" || e.ResponseHeader.Get(name) == "" && !header.Value.Required {
			continue
		}
		err := openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: e.Status, Header: e.ResponseHeader,
			Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: true}})
		if err != nil {
			return []Violation{{Requirement: requirement, Expected: "the header " + name + " as openapi.yaml gives it", Actual: firstLine(err)}}
		}
	}
	return nil
}

func (c *Contract) body(e *check.Exchange, response *openapi3.Response) []Violation {
	media := response.Content[jsonMedia]
	free := response.Content["*/*"] != nil
	if free || media == nil || media.Schema == nil {
		return nil
	}
	var violations []Violation
	ofSchema := c.ValidateJSON(SchemaPath(media.Schema), e.ResponseBody)
	if e.Status < http.StatusMultipleChoices {
		if !utf8.Valid(e.ResponseBody) || len(ofSchema) > 0 && !json.Valid(e.ResponseBody) {
			return []Violation{{Requirement: jsonRequirement, Expected: "a body of JSON in UTF-8", Actual: "another body"}}
		}
		contentType := e.ResponseHeader.Get("Content-Type")
		if name, _, _ := mime.ParseMediaType(contentType); name != jsonMedia {
			violations = append(violations, Violation{Requirement: jsonRequirement, Expected: "Content-Type: " + jsonMedia, Actual: "Content-Type: " + contentType})
		}
	}
	violations = append(violations, ofSchema...)

	if codes := extensionList(response.Extensions, "x-codes"); codes != nil && len(violations) == 0 {
		var refusal struct{ Code string }
		if _ = json.Unmarshal(e.ResponseBody, &refusal); !slices.Contains(codes, refusal.Code) {
			violations = append(violations, Violation{Requirement: errorRequirement,
				Expected: fmt.Sprintf("%d with the code %s", e.Status, strings.Join(codes, " or ")), Actual: "the code " + refusal.Code,
				Kind: "the code " + textsafe.Cut(refusal.Code, 60)})
		}
	}
	return violations
}

// acceptedRequest finds a request that the hub accepted although the standard rules it out.
func (c *Contract) acceptedRequest(e *check.Exchange, input *openapi3filter.RequestValidationInput) []Violation {
	var violations []Violation
	for _, ref := range input.Route.Operation.Parameters {
		parameter := ref.Value
		if parameter.In != openapi3.ParameterInQuery || !input.GetQueryParams().Has(parameter.Name) {
			continue
		}
		if err := openapi3filter.ValidateParameter(context.Background(), input, parameter); err != nil {
			violations = append(violations, Violation{Requirement: extension(parameter.Extensions, "x-requirement"),
				Actual: firstLine(err), Kind: "the parameter " + parameter.Name})
		}
	}
	binaryMode := e.RequestHeader.Get("Ce-Specversion") != ""
	if media := requestMedia(input.Route.Operation); media != nil && media.Schema != nil && len(e.RequestBody) > 0 && !e.RequestCut && !binaryMode {
		ofSchema := c.ValidateJSON(SchemaPath(media.Schema), e.RequestBody)
		if len(ofSchema) > 0 && !tooDeepToJudge(e.RequestBody) {
			violations = append(violations, ofSchema...)
		}
	}
	for i, v := range violations {
		violations[i] = Violation{Requirement: cmp.Or(v.Requirement, statusRequirement), OfStatus: true,
			Kind:     "accepted despite " + cmp.Or(v.Kind, v.Expected),
			Expected: "a refusal, since the request is invalid: " + v.Actual, Actual: fmt.Sprint(e.Status)}
	}
	return violations
}

// tooDeepToJudge reports a body that nests past the limit of encoding/json. A hub may refuse it, and need not.
func tooDeepToJudge(body []byte) bool {
	err := json.Unmarshal(body, new(json.RawMessage))
	return err != nil && strings.HasSuffix(err.Error(), "exceeded max depth")
}

// SchemaPath returns the file of the standard that a body's schema refers to.
func SchemaPath(ref *openapi3.SchemaRef) string { return path.Clean(ref.Ref) }

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
