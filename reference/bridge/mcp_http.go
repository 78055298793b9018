package bridge

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/internal/mcpevents"
)

const maxMCPAnswerBytes = 16 << 20

// An mcpTransport adds what the SDK lacks: the token, the headers of the Events extension, and a limit on an answer.
// The SDK follows no redirect to another origin, so the token stays with its server.
type mcpTransport struct {
	token   string
	routing atomic.Pointer[http.Header] // for a poll
	failure atomic.Pointer[mcpError]    // set if the last request failed below MCP
}

func (t *mcpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", userAgent)
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	if request.Header.Get("Mcp-Method") == mcpevents.Poll {
		maps.Copy(request.Header, *t.routing.Load())
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		text := "could not reach the MCP server: " + err.Error()
		t.failure.Store(&mcpError{text: text, cause: err, refused: untrusted})
		return nil, err
	}
	answered := fmt.Sprintf("the MCP server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		t.failure.Store(mcpRefusal("%s: give a token that it accepts with --mcp-token or MCP_TOKEN", answered))
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		t.failure.Store(mcpRefusal("%s: is this the URL of its Streamable HTTP endpoint?", answered))
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		t.failure.Store(&mcpError{text: answered, retryAfter: httpfield.RetryAfter(response.Header)})
	default:
		t.failure.Store(nil) // the SDK tries an older way to connect after a failure
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxMCPAnswerBytes)
	return response, nil
}

// routingHeaders repeat the event's name, and the arguments that its schema marks with x-mcp-header.
func routingHeaders(definition mcpevents.Definition, arguments map[string]any) (http.Header, error) {
	header := http.Header{"Mcp-Name": {headerValue(definition.Name)}}
	schema, _ := parseDocument(definition.InputSchema) // one that cannot be read marks nothing
	return header, addArgumentHeaders(header, schema.root, arguments)
}

func addArgumentHeaders(header http.Header, schema, argument any) error {
	keywords, _ := schema.(map[string]any)
	if members, isObject := argument.(map[string]any); isObject {
		properties, _ := keywords["properties"].(map[string]any)
		for name, member := range members {
			if err := addArgumentHeaders(header, properties[name], member); err != nil {
				return err
			}
		}
		return nil
	}
	name, marked := keywords["x-mcp-header"].(string)
	if !marked || argument == nil {
		return nil
	}
	value, err := document{argument}.text("")
	if err != nil || !httpguts.ValidHeaderFieldName(name) || header.Values("Mcp-Param-"+name) != nil {
		return mcpRefusal("an argument cannot be sent as the x-mcp-header %.80q that the MCP server asks for", name)
	}
	header.Set("Mcp-Param-"+name, headerValue(value))
	return nil
}

// headerValue wraps a text that would not pass through HTTP unchanged, as MCP's transport defines.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	looksWrapped := strings.HasPrefix(text, prefix) && strings.HasSuffix(text, suffix)
	if unprintable || looksWrapped || text != strings.TrimSpace(text) {
		return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
	}
	return text
}
