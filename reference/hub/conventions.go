package hub

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/httpapi"
	"github.com/wakespec/wakespec/reference/hub/internal/strictjson"
	"github.com/wakespec/wakespec/reference/hub/internal/waiters"
)

const (
	// maxBodyBytes limits every request but an emit.
	maxBodyBytes = 256 << 10
	// bodiesOfATenant bounds the bytes of the large bodies that it has on their way.
	bodiesOfATenant = 32 << 20
)

// The standard's table of errors. Reading a request gives invalid_request and too_large by itself.
var (
	invalidRequest     = httpapi.Invalid
	invalidCursor      = httpapi.Kind{Status: http.StatusBadRequest, Code: "invalid_cursor"}
	verificationFailed = httpapi.Kind{Status: http.StatusBadRequest, Code: "verification_failed"}
	unauthorized       = httpapi.Kind{Status: http.StatusUnauthorized, Code: "unauthorized"}
	forbidden          = httpapi.Kind{Status: http.StatusForbidden, Code: "forbidden"}
	notFound           = httpapi.Kind{Status: http.StatusNotFound, Code: "not_found"}
	idConflict         = httpapi.Kind{Status: http.StatusConflict, Code: "id_conflict"}
	notDelivered       = httpapi.Kind{Status: http.StatusConflict, Code: "not_delivered"}
	notBlocking        = httpapi.Kind{Status: http.StatusConflict, Code: "not_blocking"}
	nameConflict       = httpapi.Kind{Status: http.StatusConflict, Code: "name_conflict"}
	leaseLost          = httpapi.Kind{Status: http.StatusConflict, Code: "lease_lost"}
	cursorExpired      = httpapi.Kind{Status: http.StatusGone, Code: "cursor_expired"}
	rateLimited        = httpapi.RateLimited
	unavailable        = httpapi.Kind{Status: http.StatusServiceUnavailable, Code: "unavailable"}
	logFull            = httpapi.Kind{Status: http.StatusInsufficientStorage, Code: "log_full"}
)

// A call is one request, with who made it and the subscription in its path.
type call struct {
	httpapi.Exchange
	ctx context.Context
	caller
	sub Subscription
}

type (
	// A handler answers a call, or returns the error to answer with.
	handler func(c *call) error
	object  = strictjson.Object
)

// allow serves a route to the given roles, and a subscription only to those whose own it is.
func (h *Hub) allow(roles role, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		c := new(call) // filled in place: a literal would also take room on the stack of every held wait
		c.Writer, c.Request, c.ctx = w, r, r.Context()
		defer c.Release()
		err := h.admit(c, roles)
		if err == nil {
			c.Memory, c.Tenant = h.bodies, cmp.Or(c.Key.ID, c.sub.Owner)
			err = handle(c)
		}
		if err != nil {
			h.fail(c, err)
		}
	}
}

// withBody reads the body as a JSON object, whatever its Content-Type.
func withBody(handle func(c *call, body *object) error) handler {
	return func(c *call) error {
		text, err := c.Body(maxBodyBytes)
		if err != nil {
			return err
		}
		body, err := strictjson.Parse(text)
		if err != nil {
			return err
		}
		return handle(c, body)
	}
}

// withoutBody accepts an absent body or any JSON object.
func withoutBody(handle handler) handler {
	return func(c *call) error {
		text, err := c.Body(maxBodyBytes)
		if err == nil && len(text) > 0 {
			_, err = strictjson.Parse(text)
		}
		if err != nil {
			return err
		}
		return handle(c)
	}
}

func (h *Hub) fail(c *call, err error) {
	answer, refused := errors.AsType[*httpapi.Error](err)
	switch {
	case refused:
	case errors.Is(err, ErrNotFound):
		answer = notFound.Errorf("no such subscription or key")
	case errors.Is(err, ErrFull):
		h.config.Logger.Error("no room", "error", err)
		answer = logFull.Errorf("the hub has no room")
	case errors.Is(err, waiters.ErrClosed):
		answer = unavailable.Errorf("the hub is shutting down")
	default:
		if c.ctx.Err() == nil {
			h.config.Logger.Error("the store failed", "error", err)
		}
		answer = unavailable.Errorf("the hub cannot reach its store")
	}
	c.Writer.Header().Del("Link")
	if answer.Status == http.StatusServiceUnavailable {
		answer.RetryAfterS = 1
	}
	if answer.RetryAfterS > 0 {
		c.Writer.Header().Set("Retry-After", strconv.Itoa(answer.RetryAfterS))
	}
	if answer.Status == http.StatusUnauthorized {
		c.Writer.Header().Set("WWW-Authenticate", `Bearer realm="wake"`)
	}
	_ = c.Answer(answer.Status, answer) // a refusal always encodes
}

// baseURL is the URL by which the caller reached the hub.
func (h *Hub) baseURL(c *call) string { return cmp.Or(h.config.PublicURL, c.BaseURL()) }

func cursorOf(s Seq) client.Cursor { return client.Cursor(strconv.FormatInt(int64(s), 10)) }

// position reads a cursor, which must be spelled as the hub spells it and lie within the log.
func (h *Hub) position(ctx context.Context, cursor string) (Seq, error) {
	n, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil || n < 0 || string(cursorOf(Seq(n))) != cursor {
		return 0, invalidCursor.Errorf("that is not a cursor of this hub")
	}
	_, head, err := h.store.Bounds(ctx)
	if err == nil && Seq(n) > head {
		err = invalidCursor.Errorf("cursor %d is beyond the end of the log", n)
	}
	return Seq(n), err
}

// refuseBrowsers keeps out web pages: those of another origin, and those that rebound their name to this address.
func (h *Hub) refuseBrowsers(r *http.Request) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return forbidden.Errorf("requests from the pages of other sites are refused")
		}
	}
	if !h.config.Open {
		return nil
	}
	// An image or a link sends no Origin, and its GET would spend a wake.
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return forbidden.Errorf("requests from the pages of other sites are refused")
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	isOwn := h.ownHost != "" && strings.EqualFold(host, h.ownHost)
	address, _ := netip.ParseAddr(host) // a name gives the zero address
	if address.IsLoopback() || strings.EqualFold(host, "localhost") || isOwn {
		return nil
	}
	return forbidden.Errorf("an open hub answers only to localhost, a loopback address or its public URL")
}
