package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

const maxHookBody = 1 << 20

// Hook turns any sender's webhooks into events whose data is the body. A request needs the token or a good signature.
type Hook struct {
	Sink
	Fields
	Routes []Route
	Token  string // sent as a bearer token, or as the password of Basic authentication
	Secret string // for Standard Webhooks signatures
}

// Route gives the events that are posted to Path their type and source. A sender cannot choose either.
type Route struct {
	Path, Type string
	Source     string // empty for the sink's
}

var pathShape = regexp.MustCompile(`^(/[A-Za-z0-9_-][A-Za-z0-9._-]*)+$`)

// Handler serves POST on each route. It answers within 8 seconds, and with 200 only once the hub has the event.
func (h Hook) Handler() (http.Handler, error) {
	if h.Token == "" && h.Secret == "" {
		return nil, errors.New("a hook needs a token or a signing secret")
	}
	var signatures *standardwebhooks.Webhook
	if h.Secret != "" {
		var err error
		if signatures, err = standardwebhooks.NewWebhook(h.Secret); err != nil {
			return nil, errors.New("the signing secret must be whsec_ and then base64")
		}
	}
	if len(h.Routes) == 0 {
		return nil, errors.New("a hook needs a route")
	}
	mux, taken := http.NewServeMux(), map[string]bool{}
	for _, route := range h.Routes {
		if !pathShape.MatchString(route.Path) {
			return nil, fmt.Errorf("%.80q is no path for a route: use letters, digits, dots and dashes, as in /ci/done", route.Path)
		}
		if taken[route.Path] {
			return nil, fmt.Errorf("two routes have the path %s", route.Path)
		}
		if err := checkType(route.Type); err != nil {
			return nil, err
		}
		taken[route.Path] = true
		mux.Handle("POST "+route.Path, h.webhook(func(r *http.Request) (accepted, error) { return h.receive(r, route, signatures) }))
	}
	return mux, h.check()
}

func (h Hook) receive(r *http.Request, route Route, signatures *standardwebhooks.Webhook) (accepted, error) {
	body, err := readBody(r, maxHookBody)
	if err != nil {
		return accepted{}, err
	}
	if !h.hasToken(r) {
		if signatures == nil {
			return accepted{}, reject(http.StatusUnauthorized, "the token is missing or wrong")
		}
		if err := signatures.Verify(body, r.Header); err != nil {
			return accepted{}, reject(http.StatusUnauthorized, "%.200v", err)
		}
	}
	event, err := h.event(r, route, body)
	if err != nil {
		return accepted{}, reject(http.StatusBadRequest, "the body cannot be an event: %v", err)
	}
	receipt, err := h.emit(r.Context(), event, briefly)
	if err == nil {
		h.logEmitted(event, receipt)
	}
	return accepted{ID: event.ID}, err
}

func (h Hook) hasToken(r *http.Request) bool {
	_, given, basic := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	want, got := sha256.Sum256([]byte(h.Token)), sha256.Sum256([]byte(given))
	return h.Token != "" && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

func (h Hook) event(r *http.Request, route Route, body []byte) (event client.Event, err error) {
	event = client.Event{Type: route.Type, Source: route.Source}
	if event.Data, err = bodyAsJSON(mediaType(r), body); err != nil {
		return event, err
	}
	d, err := parseDocument(event.Data)
	if err != nil {
		return event, err
	}
	ownID := cmp.Or(r.Header.Get(standardwebhooks.HeaderWebhookID), r.Header.Get("Idempotency-Key"))
	event.ID, event.Subject, err = h.pick(d, ownID)
	return event, err
}

// bodyAsJSON keeps JSON as it is, and makes an object of a form and a string of other text.
func bodyAsJSON(mediaType string, body []byte) (json.RawMessage, error) {
	body, err := userfile.Decode(body)
	text := strings.TrimSpace(string(body))
	switch {
	case err != nil || !utf8.Valid(body):
		return nil, errors.New("not UTF-8")
	case text == "":
		return json.RawMessage("null"), nil
	// curl calls every body a form, so go by the content too.
	case strings.HasSuffix(mediaType, "json") || json.Valid(body) || mediaType == formMediaType && strings.ContainsAny(text[:1], "{["):
		return body, nil
	case mediaType != formMediaType || !strings.Contains(text, "="):
		return toJSON(string(body)), nil
	}
	form, err := url.ParseQuery(text)
	if err != nil {
		return nil, fmt.Errorf("not a form: %w", err)
	}
	members := map[string]json.RawMessage{}
	for name, values := range form {
		if members[name] = toJSON(values); len(values) == 1 {
			members[name] = toJSON(values[0])
		}
	}
	return toJSON(members), nil
}
