// Package httpapi reads requests and writes answers, errors among them, for the hub's handlers.
package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/fair"
)

const (
	// drainBytes of a body that is refused are read, so that its sender gets to see the answer.
	drainBytes = 64 << 20
	// smallBytes of a body are not counted against anyone: a connection's own buffers take as much.
	smallBytes = 64 << 10
)

// A Kind is a row of the standard's table of errors.
type Kind struct {
	Status int
	Code   string
}

// The kinds of error that reading a request can give.
var (
	Invalid     = Kind{http.StatusBadRequest, "invalid_request"}
	TooLarge    = Kind{http.StatusRequestEntityTooLarge, "too_large"}
	RateLimited = Kind{http.StatusTooManyRequests, "rate_limited"}
)

// Errorf returns an error answer of this kind.
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{Status: k.Status, Code: k.Code, Message: textsafe.Cut(fmt.Sprintf(format, args...), 1000)}
}

// Error is an error answer.
type Error struct {
	Status      int           `json:"-"`
	RetryAfterS int           `json:"-"`
	Message     string        `json:"error"`
	Code        string        `json:"code"`
	Oldest      client.Cursor `json:"oldest,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// An Exchange is a request and the way to answer it.
type Exchange struct {
	Writer  http.ResponseWriter
	Request *http.Request
	// Memory is charged, in the Tenant's name, for large bodies until Release.
	Memory *fair.Memory
	Tenant string
	held   int64
}

// Hold asks for the memory of a body of so many bytes.
func (x *Exchange) Hold(bytes int) error {
	if bytes <= smallBytes || int64(bytes) <= x.held {
		return nil
	}
	if !x.Memory.Resize(x.Tenant, x.held, int64(bytes)) {
		refusal := RateLimited.Errorf("too many large bodies are on their way; finish those, or ask for less")
		refusal.RetryAfterS = 1
		return refusal
	}
	x.held = int64(bytes)
	return nil
}

// Release gives back what Hold has taken.
func (x *Exchange) Release() {
	if x.held > 0 {
		x.Memory.Resize(x.Tenant, x.held, 0)
		x.held = 0
	}
}

// Answer sends a value as JSON.
func (x *Exchange) Answer(status int, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return x.AnswerJSON(status, encoded)
}

// AnswerJSON sends a body that is JSON already.
func (x *Exchange) AnswerJSON(status int, body []byte) error {
	// Only a read may be turned away here, since any other request has had its effect.
	if err := x.Hold(len(body)); err != nil && x.Request.Method == http.MethodGet {
		return err
	}
	x.Writer.Header().Set("Content-Type", "application/json")
	x.Writer.WriteHeader(status)
	_, _ = x.Writer.Write(append(body, '\n')) // nobody is left to tell of a failure
	return nil
}

// NoContent answers 204. Like the other answers it is what a handler returns.
func (x *Exchange) NoContent() error {
	x.Writer.WriteHeader(http.StatusNoContent)
	return nil
}

// LinkNext names the next page relative to this one, which is right behind any proxy. It keeps a list's name.
func (x *Exchange) LinkNext(after string) {
	next := url.Values{"after": {after}}
	if name, given := x.Param("name"); given {
		next.Set("name", name)
	}
	x.Writer.Header().Set("Link", `<?`+next.Encode()+`>; rel="next"`)
}

// Body reads a body of up to limit bytes.
func (x *Exchange) Body(limit int64) ([]byte, error) {
	body, err := x.readBody(limit)
	if err != nil {
		x.Release()
		if x.Request.Header.Get("Expect") == "" {
			_, _ = io.CopyN(io.Discard, x.Request.Body, drainBytes)
		}
	}
	return body, err
}

func (x *Exchange) readBody(limit int64) ([]byte, error) {
	var body bytes.Buffer
	body.Grow(int(min(max(x.Request.ContentLength, 0), smallBytes)) + bytes.MinRead)
	for x.Request.ContentLength <= limit && int64(body.Len()) <= limit {
		if err := x.Hold(body.Cap()); err != nil {
			return nil, err
		}
		n, err := body.ReadFrom(io.LimitReader(x.Request.Body, smallBytes))
		if err != nil {
			return nil, Invalid.Errorf("the body broke off: %v", err)
		}
		if n < smallBytes && int64(body.Len()) <= limit {
			return body.Bytes(), nil
		}
		// The buffer grows here and not during the read, so that all of it is counted if the sender stalls.
		body.Grow(smallBytes + bytes.MinRead)
	}
	return nil, TooLarge.Errorf("the body is larger than %d bytes", limit)
}

// Param returns a query parameter. One that is badly encoded is returned as it came, for its reader to refuse.
func (x *Exchange) Param(name string) (value string, given bool) {
	for pair := range strings.SplitSeq(x.Request.URL.RawQuery, "&") {
		if key, raw, _ := strings.Cut(pair, "="); key == name {
			if value, err := url.QueryUnescape(raw); err == nil {
				return value, true
			}
			return raw, true
		}
	}
	return "", false
}

// BaseURL is the URL by which the request came, with any prefix that [http.StripPrefix] removed.
func (x *Exchange) BaseURL() string {
	base := "http://" + x.Request.Host
	if x.Request.TLS != nil {
		base = "https://" + x.Request.Host
	}
	if original, err := url.ParseRequestURI(x.Request.RequestURI); err == nil {
		if prefix, ok := strings.CutSuffix(original.EscapedPath(), x.Request.URL.EscapedPath()); ok {
			return base + prefix
		}
	}
	return base
}
