package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// object is a JSON body as a check writes it, which is often wrong on purpose.
type object = map[string]any

func merged(objects ...object) object {
	all := object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

// encode takes a string as the body itself.
func encode(body any) []byte {
	switch body := body.(type) {
	case nil:
		return nil
	case string:
		return []byte(body)
	}
	data, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return data
}

// session is one check's use of the hub, with one token: at first the operator's.
type session struct {
	*check.T
	*connection
	token string
}

// connection is shared by the sessions of a check.
type connection struct {
	client *transport.Client

	mu sync.Mutex
	// leftovers are the paths of what the check made.
	leftovers []string
	// emits are those of the check that were answered, by seq.
	emits map[cursor]emission
}

func newSession(t *check.T) *session {
	h := &session{T: t, connection: &connection{emits: map[cursor]emission{}}, token: t.Hub.Token}
	h.connect()
	t.Cleanup(h.tidy)
	return h
}

func (h *session) connect() {
	client, err := transport.New(h.Hub)
	if err != nil {
		h.Inconclusive("%v", err)
	}
	h.client = client
}

func (h *session) as(token string) *session {
	return &session{T: h.T, connection: h.connection, token: token}
}

func (h *session) operator() *session { return h.as(h.Hub.Token) }

func (h *session) claims(profile spec.Profile) bool { return slices.Contains(h.Hub.Profiles, profile) }

// onlyIf ends a check whose stated condition does not hold.
func (h *session) onlyIf(holds bool) {
	if !holds {
		h.NotApplicable()
	}
}

// name is an event type or source that no other check uses. With no parts it is the check's usual one.
func (h *session) name(parts ...string) string {
	return strings.Join(append([]string{"wakespec", h.Unique}, parts...), ".")
}

const slacksOfThrottling = 3

// try sends a request that the hub may hold for a while, gets past 429 and 503, and returns a failure to answer.
func (h *session) try(r transport.Request, hold time.Duration) (*answer, error) {
	r.Token = h.token
	a := &answer{h: h, began: time.Now()}
	var err error
	a.Exchange, err = transport.Patiently(h.Context(), slacksOfThrottling*h.Slack, func() (*check.Exchange, error) {
		e, err := h.client.Send(h.sendContext(r), r, hold+h.Slack)
		h.Record(e)
		h.track(e)
		return e, err
	})
	var throttled *transport.ThrottledError
	switch {
	case h.Context().Err() != nil:
		h.Abandon()
	case errors.As(err, &throttled):
		h.Inconclusive("%s %s: %v", r.Method, a.Path, err)
	case a.Status == http.StatusInsufficientStorage:
		h.Inconclusive("%s %s: the hub is full", r.Method, a.Path)
	}
	return a, err
}

// sendContext lets a creation finish when the check is stopped, or its id would be lost and it would stay behind.
func (h *session) sendContext(r transport.Request) context.Context {
	if creates(r.Method, r.Target) && h.Context().Err() == nil {
		return context.WithoutCancel(h.Context())
	}
	return h.Context()
}

func creates(method, path string) bool {
	return method == http.MethodPost && (path == "/subscriptions" || path == "/keys")
}

// send is try for a request that has to be answered.
func (h *session) send(r transport.Request) *answer {
	a, err := h.try(r, 0)
	if err != nil {
		h.unanswered(r, a, err)
	}
	return a
}

func (h *session) do(method, target string, body any) *answer {
	return h.send(transport.Request{Method: method, Target: target, Body: encode(body)})
}

func (h *session) get(target string) *answer { return h.do(http.MethodGet, target, nil) }

func (h *session) post(target string, body any) *answer { return h.do(http.MethodPost, target, body) }

func (h *session) delete(target string) *answer { return h.do(http.MethodDelete, target, nil) }

// track notes whatever a request made, even one that should have been refused.
func (h *session) track(e *check.Exchange) {
	var made struct{ ID string }
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case e.Status/100 != 2:
	case creates(e.Method, e.Path) && json.Unmarshal(e.ResponseBody, &made) == nil && made.ID != "":
		h.leftovers = append(h.leftovers, e.Path+"/"+url.PathEscape(made.ID))
	case e.Method == http.MethodDelete:
		h.leftovers = slices.DeleteFunc(h.leftovers, func(path string) bool { return path == e.Path })
	}
}

// tidy deletes the newest first, so subscriptions go before their keys. It gives up on a hub that does not answer.
func (h *session) tidy() {
	defer h.client.Close()
	for _, path := range slices.Backward(h.leftovers) {
		ctx := context.WithoutCancel(h.Context())
		_, err := transport.Patiently(ctx, h.Slack, func() (*check.Exchange, error) {
			return h.client.Send(ctx, transport.Request{Method: http.MethodDelete, Target: path, Token: h.Hub.Token}, h.Slack)
		})
		if err != nil {
			return
		}
	}
}

var nextLink = regexp.MustCompile(`(?i)<([^>]*)>[^,<]*;\s*rel\s*=\s*(?:"(?:[^"]* )?next[ "]|next\b)`)

// pages gets a list and its further pages. Whatever host a Link names, only the hub under test is asked.
func (h *session) pages(path, requirement string) []*answer {
	var pages []*answer
	asked := map[string]bool{}
	for target := path; ; {
		page := h.get(target).need(requirement, http.StatusOK)
		pages = append(pages, page)
		asked[target] = true
		link := nextLink.FindStringSubmatch(strings.Join(page.ResponseHeader.Values("Link"), ","))
		if link == nil {
			return pages
		}
		base, _ := url.Parse(h.Hub.URL)
		current, _ := url.Parse(page.URL)
		next, err := current.Parse(link[1])
		if err != nil || !strings.HasPrefix(next.EscapedPath(), base.EscapedPath()+"/") {
			page.blocks(requirement, "a Link under the base URL", link[1])
		}
		if target = strings.TrimPrefix(next.RequestURI(), base.EscapedPath()); asked[target] {
			page.blocks(requirement, "a Link to a further page", fmt.Sprintf("a Link back to %s", target))
		}
	}
}

// listed returns the ids in a list of subscriptions or keys.
func (h *session) listed(path, requirement string) []string {
	var ids []string
	for _, page := range h.pages(path, requirement) {
		for _, item := range as[[]struct{ ID string }](page) {
			ids = append(ids, item.ID)
		}
	}
	return ids
}

// withRoom runs a step that is valid only if it fits in a span of time, and that says whether it did.
// Where the machine or the hub was too slow for the short span, the step gets one that is longer by the slack.
func (h *session) withRoom(span time.Duration, step func(span time.Duration) (fitted bool)) {
	if !step(span) && !step(span+h.Slack) {
		h.Inconclusive("the hub answers too slowly for this check; it needs a larger --slack")
	}
}

// eventually asks until done holds, and reports whether it did within the slack.
func (h *session) eventually(done func() bool) bool {
	for deadline := time.Now().Add(h.Slack); ; h.Sleep(50 * time.Millisecond) {
		late := time.Now().After(deadline)
		if done() {
			return true
		} else if late {
			return false
		}
	}
}

// spread calls fn(0) to fn(n-1) over a few connections.
func (h *session) spread(n int, fn func(i int)) {
	const connections = 16
	h.Together(min(n, connections), func(first int) {
		for i := first; i < n; i += connections {
			fn(i)
		}
	})
}
