package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// maxBodyBytes limits every request but an emit.
	maxBodyBytes = 256 << 10
	// drainBytes of a body that is too large are read, so that its sender gets to see the 413.
	drainBytes = 64 << 20
	listPage   = 100
)

// A call is one request, with who made it and the subscription in its path.
type call struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	caller
	sub Subscription
}

// A refusal is an error answer.
type refusal struct {
	status     int
	retryAfter int
	Message    string        `json:"error"`
	Code       string        `json:"code"`
	Oldest     client.Cursor `json:"oldest,omitempty"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, Code: code, Message: textsafe.Cut(fmt.Sprintf(format, args...), 1000)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid_request", format, args...)
}

func forbidden(format string, args ...any) error {
	return refuse(http.StatusForbidden, "forbidden", format, args...)
}

func unavailable(why string) *refusal {
	return &refusal{status: http.StatusServiceUnavailable, retryAfter: 1, Code: "unavailable", Message: why}
}

func (h *Hub) fail(c *call, err error) {
	answer, refused := errors.AsType[*refusal](err)
	switch {
	case refused:
	case errors.Is(err, ErrNotFound):
		answer = refuse(http.StatusNotFound, "not_found", "no such subscription or key")
	case errors.Is(err, ErrFull):
		h.config.Logger.Error("no room", "error", err)
		answer = refuse(http.StatusInsufficientStorage, "log_full", "the hub has no room")
	default:
		if c.ctx.Err() == nil {
			h.config.Logger.Error("the store failed", "error", err)
		}
		answer = unavailable("the hub cannot reach its store")
	}
	if answer.retryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(answer.retryAfter))
	}
	if answer.status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="wake"`)
	}
	_ = c.answer(answer.status, answer) // a refusal always encodes
}

func (c *call) answer(status int, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.answerJSON(status, encoded)
}

func (c *call) answerJSON(status int, body []byte) error {
	c.w.Header()["Content-Type"] = []string{"application/json"}
	if err := c.answerEmpty(status); err != nil {
		return err
	}
	_, _ = c.w.Write(append(body, '\n')) // nobody is left to tell of a failure
	return nil
}

func (c *call) answerEmpty(status int) error {
	c.w.Header()["Cache-Control"] = []string{"no-store"}
	c.w.WriteHeader(status)
	return nil
}

// linkNext names the next page relative to this one, which is right behind any proxy.
func (c *call) linkNext(after string) {
	c.w.Header().Set("Link", `<?after=`+url.QueryEscape(after)+`>; rel="next"`)
}

func (c *call) body(limit int64) ([]byte, error) {
	var body bytes.Buffer
	if c.r.ContentLength <= limit {
		body.Grow(int(min(max(c.r.ContentLength, 0), 64<<10)) + bytes.MinRead)
		if _, err := body.ReadFrom(io.LimitReader(c.r.Body, limit+1)); err != nil {
			return nil, invalid("the body broke off: %v", err)
		}
		if int64(body.Len()) <= limit {
			return body.Bytes(), nil
		}
	}
	if c.r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, c.r.Body, drainBytes)
	}
	return nil, refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is larger than %d bytes", limit)
}

// object reads the body as a JSON object, whatever its Content-Type.
func (c *call) object() (*object, error) {
	body, err := c.body(maxBodyBytes)
	if err != nil {
		return nil, err
	}
	return parseObject(body)
}

// noBody accepts an absent body or any JSON object.
func (c *call) noBody() error {
	body, err := c.body(maxBodyBytes)
	if err == nil && len(body) > 0 {
		_, err = parseObject(body)
	}
	return err
}

// param returns a query parameter. One that is badly encoded is returned as it came, for its reader to refuse.
func (c *call) param(name string) (value string, given bool) {
	for pair := range strings.SplitSeq(c.r.URL.RawQuery, "&") {
		if key, raw, _ := strings.Cut(pair, "="); key == name {
			if value, err := url.QueryUnescape(raw); err == nil {
				return value, true
			}
			return raw, true
		}
	}
	return "", false
}

// baseURL is the URL by which the caller reached the hub.
func (h *Hub) baseURL(r *http.Request) string {
	if h.config.PublicURL != "" {
		return h.config.PublicURL
	}
	prefix := ""
	if original, err := url.ParseRequestURI(r.RequestURI); err == nil {
		if before, ok := strings.CutSuffix(original.EscapedPath(), r.URL.EscapedPath()); ok {
			prefix = before
		}
	}
	if r.TLS != nil {
		return "https://" + r.Host + prefix
	}
	return "http://" + r.Host + prefix
}

func (s Seq) cursor() client.Cursor { return client.Cursor(strconv.FormatInt(int64(s), 10)) }

// appendJSON writes an integer, or a string once the log has outgrown the integers of CloudEvents.
func (s Seq) appendJSON(out []byte) []byte {
	if s > math.MaxInt32 {
		return strconv.AppendQuote(out, string(s.cursor()))
	}
	return strconv.AppendInt(out, int64(s), 10)
}

// position reads a cursor, which must be spelled as the hub spells it and lie within the log.
func (h *Hub) position(ctx context.Context, cursor string) (Seq, error) {
	n, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil || n < 0 || string(Seq(n).cursor()) != cursor {
		return 0, refuse(http.StatusBadRequest, "invalid_cursor", "that is not a cursor of this hub")
	}
	_, head, err := h.store.Bounds(ctx)
	if err == nil && Seq(n) > head {
		err = refuse(http.StatusBadRequest, "invalid_cursor", "cursor %d is beyond the end of the log", n)
	}
	return Seq(n), err
}
