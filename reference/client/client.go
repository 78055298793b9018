// Package client has the wire types of the wake protocol and a client for every route of a hub but the test clock.
//
// A Client talks to its configured hub alone: it follows no redirect, and no paging link that leads elsewhere.
// It does not retry; an [*Error] carries the hub's Retry-After for callers that do.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

const (
	maxAnswerBytes = 128 << 20
	maxErrorBytes  = 64 << 10
	maxListPages   = 100_000
	requestTimeout = time.Minute
	// waitGrace is how long past its timeout a wait may stay silent.
	waitGrace = 10 * time.Second
)

// Client calls one hub with one token. It is safe for concurrent use.
type Client struct {
	// Transport, if set before the first call, replaces [http.DefaultTransport].
	Transport http.RoundTripper

	base  *url.URL
	token string
}

// New returns a client for the hub at baseURL, which may have a path prefix. The token may be empty.
func New(baseURL, token string) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(baseURL), "/"))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		return nil, errors.New("the hub's URL must look like http://host:port or https://host/prefix")
	}
	if base.User != nil || base.RawQuery != "" || base.ForceQuery || base.Fragment != "" {
		return nil, errors.New("the hub's URL must have no user, password, query or fragment")
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token must be visible ASCII characters with no space")
	}
	return &Client{base: base, token: token}, nil
}

// URL returns the hub's base URL, with no slash at the end.
func (c *Client) URL() string { return c.base.String() }

// WithToken returns a client for the same hub that sends another token.
func (c *Client) WithToken(token string) *Client {
	other := *c
	other.token = token
	return &other
}

// Error is an answer from the hub that is not a success. Its text is safe to print.
type Error struct {
	Status  int
	Code    string // the protocol's error code, if the hub gave one
	Message string
	// RetryAfter is the pause that the hub asked for, or zero.
	RetryAfter time.Duration
	// Oldest is the cursor to go on from after a cursor_expired.
	Oldest Cursor
}

func (e *Error) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the hub answered %d %s", e.Status, e.Code))
	if e.Message != "" {
		text += ": " + e.Message
	}
	return textsafe.Line(textsafe.Cut(text, 600))
}

// ErrUnreadable marks a successful answer whose body is not what the protocol describes.
var ErrUnreadable = errors.New("unreadable answer from the hub")

// answer is a 2xx response, read to its end.
type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a answer) decode(into any) error {
	if err := json.Unmarshal(a.body, into); err != nil {
		return fmt.Errorf("%w: %s", ErrUnreadable, textsafe.Line(err.Error()))
	}
	return nil
}

func (c *Client) send(ctx context.Context, limit time.Duration, method, target string, body any) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var content io.Reader
	if body != nil {
		encoded, err := jsontext.Marshal(body)
		if err != nil {
			return answer{}, err
		}
		content = bytes.NewReader(encoded)
	}
	req, err := http.NewRequestWithContext(ctx, method, target, content)
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "wakespec/"+version.Release)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := (&http.Client{Transport: c.Transport, CheckRedirect: noRedirects}).Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return answer{}, c.refusal(resp)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1))
	if err != nil {
		return answer{}, fmt.Errorf("read the hub's answer: %w", err)
	}
	if len(data) > maxAnswerBytes {
		return answer{}, fmt.Errorf("%w: larger than %d MiB", ErrUnreadable, maxAnswerBytes>>20)
	}
	return answer{resp.StatusCode, resp.Header, data}, nil
}

func (c *Client) refusal(resp *http.Response) *Error {
	var body struct {
		Error, Code string
		Oldest      Cursor
	}
	// A proxy's error page is no JSON; the status then has to do.
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&body)
	switch {
	case resp.StatusCode/100 == 3:
		body.Error = "a redirect, which is never followed: use the hub's own URL"
	case body.Error == "":
		body.Error = http.StatusText(resp.StatusCode)
	case c.token != "":
		body.Error = strings.ReplaceAll(body.Error, c.token, "[token]")
	}
	return &Error{
		Status: resp.StatusCode, Code: body.Code, Message: body.Error, Oldest: body.Oldest,
		RetryAfter: httpfield.RetryAfter(resp.Header),
	}
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var result T
	a, err := c.send(ctx, requestTimeout, method, c.URL()+path, body)
	if err == nil {
		err = a.decode(&result)
	}
	return result, err
}

func (c *Client) do(ctx context.Context, method, path string, body any) error {
	_, err := c.send(ctx, requestTimeout, method, c.URL()+path, body)
	return err
}

// list gathers the items of every page, by the Link header.
func list[P, T any](ctx context.Context, c *Client, path string, items func(P) []T) ([]T, error) {
	all := []T{}
	seen := map[string]bool{}
	for target := c.URL() + path; target != ""; {
		if seen[target] || len(seen) == maxListPages {
			return nil, fmt.Errorf("%w: its pages never end", ErrUnreadable)
		}
		seen[target] = true
		a, err := c.send(ctx, requestTimeout, http.MethodGet, target, nil)
		if err != nil {
			return nil, err
		}
		var page P
		if err := a.decode(&page); err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
		if target, err = c.nextPage(target, a.header); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *Client) nextPage(current string, header http.Header) (string, error) {
	link, more := httpfield.NextLink(header)
	if !more {
		return "", nil
	}
	from, err := url.Parse(current)
	if err != nil {
		return "", err
	}
	next, err := from.Parse(link)
	if err != nil || next.Scheme != c.base.Scheme || !strings.EqualFold(next.Host, c.base.Host) ||
		!strings.HasPrefix(path.Clean(next.Path), c.base.Path+"/") {
		return "", fmt.Errorf("%w: the link to its next page leads away from %s", ErrUnreadable, c.URL())
	}
	return next.String(), nil
}
