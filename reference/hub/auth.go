package hub

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
)

// role is a kind of token, or a set of them.
type role uint8

const (
	operator role = 1 << iota
	emitter
	subscriber
	agent // holds a subscription's token

	anyone role = 0
)

type caller struct {
	role      role
	tokenHash string
	Bearer
}

var errUnauthorized = refuse(http.StatusUnauthorized, "unauthorized", "this needs a token that the hub knows, in Authorization: Bearer")

// allow serves a route to the given roles, and a subscription only to those whose own it is.
func (h *Hub) allow(roles role, handle func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := new(call)
		c.w, c.r, c.ctx = w, r, r.Context()
		err := h.admit(c, roles)
		if err == nil {
			err = handle(c)
		}
		if err != nil {
			h.fail(c, err)
		}
	}
}

func (h *Hub) admit(c *call, roles role) (err error) {
	if h.config.Open || roles == anyone && c.r.Header.Get("Authorization") == "" {
		if err := h.refuseBrowsers(c.r); err != nil {
			return err
		}
	}
	if roles == anyone {
		return nil
	}
	if c.caller, err = h.identify(c); err != nil {
		return err
	}
	if c.role&roles == 0 {
		return forbidden("this token may not do that")
	}
	id := chi.URLParam(c.r, "sub")
	if id == "" {
		return nil
	}
	if !isID(id) {
		return ErrNotFound
	}
	if c.sub, err = h.store.Subscription(c.ctx, id); err != nil {
		return err
	}
	if c.role == agent && c.Subscription != id || c.role == subscriber && c.sub.Owner != c.Key.ID {
		return ErrNotFound
	}
	return nil
}

func (h *Hub) identify(c *call) (caller, error) {
	if h.config.Open {
		return caller{role: operator}, nil
	}
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return caller{}, errUnauthorized
	}
	hash := hashToken(token)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(h.operator)) == 1 {
		return caller{role: operator}, nil
	}
	bearer, err := h.store.Bearer(c.ctx, hash)
	if errors.Is(err, ErrNotFound) {
		err = errUnauthorized
	}
	who := caller{role: agent, tokenHash: hash, Bearer: bearer}
	switch bearer.Key.Role {
	case "emitter":
		who.role = emitter
	case "subscriber":
		who.role = subscriber
	}
	return who, err
}

// update changes the call's subscription, unless the caller's token was revoked since the call began.
func (h *Hub) update(c *call, change func(*Subscription) error) (Subscription, error) {
	return h.store.Update(c.ctx, c.sub.ID, func(s *Subscription) error {
		if c.role == agent && s.TokenHash != c.tokenHash || c.role == subscriber && s.Owner != c.Key.ID {
			return errUnauthorized
		}
		return change(s)
	})
}

// refuseBrowsers keeps out web pages: those of another origin, and those that rebound their name to this address.
func (h *Hub) refuseBrowsers(r *http.Request) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return forbidden("requests from the pages of other sites are refused")
		}
	}
	if !h.config.Open {
		return nil
	}
	// An image or a link sends no Origin, and its GET would spend a wake.
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return forbidden("requests from the pages of other sites are refused")
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() ||
		strings.EqualFold(host, "localhost") || h.ownHost != "" && strings.EqualFold(host, h.ownHost) {
		return nil
	}
	return forbidden("an open hub answers only to localhost, a loopback address or its public URL")
}

// newToken returns a token of 256 random bits, and its hash. Only the hash is stored.
func newToken() (token, hash string) {
	token = "wake_" + idEncoding.EncodeToString(randomBytes(32))
	return token, hashToken(token)
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID has 48 bits of time and 72 random ones. Ids that sort by age keep lists in order and database indexes compact.
func newID(prefix string, now time.Time) string {
	var b [17]byte
	binary.BigEndian.PutUint64(b[:], uint64(now.UnixMilli()))
	rand.Read(b[8:])
	return prefix + idEncoding.EncodeToString(b[2:])
}

// isID keeps text that no id could be, and that a database might choke on, away from the store.
func isID(text string) bool {
	return len(text) <= 256 && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
