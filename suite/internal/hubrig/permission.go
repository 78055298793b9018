package hubrig

import (
	"net/http"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// Admit gives a request its token, or ends the check if the run may not send it. Every request passes here, so no
// check has to say beforehand what it needs.
func (h *Hub) Admit(r transport.Request) transport.Request {
	r.Token = h.Token
	path, _, _ := strings.Cut(r.Target, "?")
	if path == "/events" && r.Method == http.MethodPost {
		return h.admitEmit(r)
	}
	operatorsOwn := path == "/events" || path == "/_test/clock" || strings.HasPrefix(path, "/keys")
	if operatorsOwn && h.isGivenKey(r.Token) {
		h.NeedOperator()
	}
	if path == "/_test/clock" && h.Shared {
		h.Withhold(check.WouldDisturb, "it would move the clock of a shared hub")
	}
	return r
}

func (h *Hub) admitEmit(r transport.Request) transport.Request {
	event := client.AttributesOf(r)
	if h.isGivenKey(r.Token) {
		r.Token = h.Keys.Emitter
		if event.Source != "" && !h.Keys.NamesAreSources {
			h.NeedOperator()
		}
	}
	if stamp, known := h.stamps.Load(r.Token); known && event.Source == "" {
		event.Source = stamp.(string)
	}
	isEvent := event.Type != ""
	if i := slices.IndexFunc(h.Spared, event.MayWake); isEvent && i >= 0 {
		h.Withhold(check.WouldDisturb, "its events could wake the subscription %s", h.Spared[i].ID)
	}
	return r
}

// NeedOperator ends the check if the run lacks the operator's token.
func (h *Hub) NeedOperator() {
	if h.Keys != nil {
		h.Withhold(check.NeedsOperator, "it needs the operator's token")
	}
}

func (h *Hub) isGivenKey(token string) bool {
	return h.Keys != nil && (token == h.HubEnv.Token || token == h.Keys.Emitter)
}

// mayBeRefused reports whether a 403 can be due to the keys that the run was given. Any other is the hub's fault.
func (h *Hub) mayBeRefused(r transport.Request) bool {
	path, _, _ := strings.Cut(r.Target, "?")
	switch id, ofOne := strings.CutPrefix(path, "/subscriptions/"); {
	case !h.isGivenKey(r.Token):
		return false
	case ofOne:
		id, _, _ = strings.Cut(id, "/")
		_, own := h.own.Load("/subscriptions/" + id)
		return !own
	case path == "/events":
		event, prefix := client.AttributesOf(r), h.HubEnv.Name("")
		return !strings.HasPrefix(event.Type, prefix) || event.Source != "" && !strings.HasPrefix(event.Source, prefix)
	}
	return r.Method == http.MethodPost && h.Keys.Narrowed
}

func (h *Hub) noteOwnership(a *Answer) {
	switch {
	case h.Keys == nil || !a.Succeeded():
	case a.Method == http.MethodDelete:
		h.own.Delete(a.Path)
	case a.Method == http.MethodPost && a.Path == "/subscriptions":
		h.own.Store(Body[View](a).Path(), true)
	}
}

// Sourceless is for events that name no source. If the hub's own could wake a neighbour, a key supplies one.
func (h *Hub) Sourceless() *Hub {
	if !slices.ContainsFunc(h.Spared, client.Attributes{Type: h.Name()}.MayWake) {
		return h
	}
	if emitter := h.asKeyIfOffered(Object{"role": "emitter", "source": h.Name()}); emitter != nil {
		return emitter
	}
	return h
}

// Few is how many requests to have open at once, for a check that would like n.
func (h *Hub) Few(n int) int {
	if h.Allowance.Connections == 0 {
		return n
	}
	// One is left for what ends a wait.
	return min(n, h.Allowance.Connections-1)
}
