package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const maxHookBody = 1 << 20

// Hook turns any sender's webhooks into events whose data is the body. A request needs the token or a good signature.
type Hook struct {
	Sink
	Fields
	Routes []Route
	Token  string // sent as a bearer token, or as the password of Basic authentication
	Secret string // that the sender signs with
	// Sender says how requests are signed, and where their ids are: "stripe", "shopify",
	// or for Standard Webhooks "standard", "svix" or empty.
	Sender string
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
	from, err := newSender(h.Sender, h.Secret)
	if err != nil {
		return nil, err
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
		h.warnOfSource(cmp.Or(route.Source, h.Source))
		taken[route.Path] = true
		deliveries := h.webhook(func(r *http.Request) (accepted, error) { return h.receive(r, route, from) })
		mux.Handle("POST "+route.Path, h.answerChallenges(from.standard, deliveries))
	}
	return mux, h.check()
}

// answerChallenges does the endpoint verification of Standard Webhooks, which asks for an answer whether or not
// the request is signed. The answer is made with a derived key, so it signs nothing for a stranger.
func (h Hook) answerChallenges(signatures *standardwebhooks.Webhook, deliveries http.Handler) http.Handler {
	noSecret := h.webhook(func(*http.Request) (accepted, error) {
		return accepted{}, reject(http.StatusBadRequest, "the bridge has no signing secret to answer a challenge with")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		challenge := r.Header.Get(standardwebhooks.HeaderWebhookChallenge)
		switch {
		case challenge == "":
			deliveries.ServeHTTP(w, r)
		case signatures == nil:
			noSecret.ServeHTTP(w, r)
		default:
			h.log().Info("answered a challenge", "path", r.URL.Path)
			answer := signatures.EndpointVerificationResponse(challenge)
			w.Header().Set(standardwebhooks.HeaderWebhookChallengeResponse, answer)
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

func (h Hook) receive(r *http.Request, route Route, from sender) (accepted, error) {
	body, err := readBody(r, maxHookBody)
	if err != nil {
		return accepted{}, err
	}
	if !h.hasToken(r) {
		if h.Secret == "" {
			return accepted{}, reject(http.StatusUnauthorized, "the token is missing or wrong")
		}
		if err := from.check(body, r.Header); err != nil {
			return accepted{}, reject(http.StatusUnauthorized, "%.200v", err)
		}
	}
	event, err := h.event(r, route, from, body)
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

func (h Hook) event(r *http.Request, route Route, from sender, body []byte) (event client.Event, err error) {
	event = client.Event{Type: route.Type, Source: route.Source}
	if event.Data, err = bodyAsJSON(mediaType(r), body); err != nil {
		return event, err
	}
	d, err := parseDocument(event.Data)
	if err != nil {
		return event, err
	}
	ownID := cmp.Or(from.id(r.Header, d), r.Header.Get("Idempotency-Key"))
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

// answerWithin leaves room for the network in the 10 s that GitHub, like many senders, waits.
const answerWithin = 8 * time.Second

// A rejection is an answer to a webhook that is not a success.
type rejection struct {
	status int
	reason string
}

func (r *rejection) Error() string { return r.reason }

func reject(status int, format string, args ...any) error {
	return &rejection{status, fmt.Sprintf(format, args...)}
}

func tooLarge(limit int64) error {
	return reject(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB", limit>>20)
}

// accepted is the answer to a webhook that the hub has, or that needs no event.
type accepted struct {
	ID      string `json:"id,omitempty"`
	Ignored string `json:"ignored,omitempty"`
}

// webhook makes a handler of receive, which returns a rejection or the error of its emit.
func (s Sink) webhook(receive func(*http.Request) (accepted, error)) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		result, err := receive(r)
		if err == nil {
			_, _ = w.Write(toJSON(result))
			return
		}
		answer := rejectionFor(err)
		s.log().Warn("refused a webhook", "path", r.URL.Path, "status", answer.status, "error", err)
		switch answer.status {
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", `Basic realm="webhook"`)
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", strconv.Itoa(max(5, int(askedPause(err).Seconds()))))
		}
		w.WriteHeader(answer.status)
		_, _ = w.Write(toJSON(map[string]string{"error": answer.reason}))
	}), answerWithin, `{"error":"the event did not reach the hub in time"}`)
}

// rejectionFor tells the sender whether to try again, and nothing about the hub.
func rejectionFor(err error) *rejection {
	if own, ok := errors.AsType[*rejection](err); ok {
		return own
	}
	switch status := refusal.In(err).Status; {
	case status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusRequestEntityTooLarge:
		return &rejection{status, "the hub refused the event: " + http.StatusText(status)}
	case isOutage(err):
		return &rejection{http.StatusServiceUnavailable, "the hub is not available"}
	}
	return &rejection{http.StatusBadGateway, "the hub refused the bridge; see the bridge's log"}
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return nil, reject(http.StatusBadRequest, "the body did not arrive whole")
	}
	if int64(len(body)) > limit {
		return nil, tooLarge(limit)
	}
	return body, nil
}

const formMediaType = "application/x-www-form-urlencoded"

func mediaType(r *http.Request) string {
	name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return name
}
