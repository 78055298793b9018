package bridge

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxGitHubPayload = 25 << 20
	maxGitHubForm    = 3*maxGitHubPayload + 1<<20 // a form spends up to three bytes on one

	// Anyone can send a body, and it has to be held until its signature is checked, so large ones take turns.
	largeBody      = 1 << 20
	maxLargeBodies = 4

	maxReceivedIDs = 100_000
)

// GitHub turns the deliveries of a GitHub webhook into events. It can listen for them, fetch them, or both.
type GitHub struct {
	Sink
	IgnoreSenders []string // logins whose actions make no event

	mu       sync.Mutex
	received map[string]bool // ids that the listener has dealt with, which Reconcile need not fetch
}

// Handler serves POST /github for a webhook with the given secret.
// It answers within 8 seconds, and with 200 only once the hub has the event.
func (g *GitHub) Handler(secret string) (http.Handler, error) {
	if secret == "" {
		return nil, errors.New("the webhook's secret is missing")
	}
	g.warnOfSource(g.Source)
	turns := semaphore.NewWeighted(maxLargeBodies)
	mux := http.NewServeMux()
	mux.Handle("POST /github", g.webhook(func(r *http.Request) (accepted, error) {
		if r.ContentLength < 0 || r.ContentLength > largeBody {
			if err := turns.Acquire(r.Context(), 1); err != nil {
				return accepted{}, reject(http.StatusServiceUnavailable, "too many large bodies at once")
			}
			defer turns.Release(1)
		}
		d, err := readDelivery(r, secret)
		if err != nil {
			return accepted{}, err
		}
		result, err := g.forward(r.Context(), d, briefly)
		if err == nil {
			g.noteReceived(d.guid)
		}
		return result, err
	}))
	return mux, nil
}

func readDelivery(r *http.Request, secret string) (delivery, error) {
	limit, form := int64(maxGitHubPayload), mediaType(r) == formMediaType
	if form {
		limit = maxGitHubForm
	}
	if r.ContentLength > limit {
		return delivery{}, tooLarge(maxGitHubPayload)
	}
	signature := r.Header.Get("X-Hub-Signature-256")
	if signature == "" {
		return delivery{}, reject(http.StatusUnauthorized, "X-Hub-Signature-256 is missing: give the webhook a secret")
	}
	body, err := readBody(r, limit)
	if err != nil {
		return delivery{}, err
	}
	if !signedByGitHub(secret, body, signature) {
		return delivery{}, reject(http.StatusUnauthorized, "the signature does not match the body and the secret")
	}
	// curl calls every body a form, so go by the content too.
	if form && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		fields, _ := url.ParseQuery(string(body)) // a malformed form leaves no payload, which is refused below
		body = []byte(fields.Get("payload"))
	}
	if len(body) > maxGitHubPayload {
		return delivery{}, tooLarge(maxGitHubPayload)
	}
	d, err := parseDelivery(r.Header.Get("X-GitHub-Delivery"), r.Header.Get("X-GitHub-Event"), body)
	if err != nil {
		return delivery{}, reject(http.StatusBadRequest, "%v", err)
	}
	return d, nil
}

func signedByGitHub(secret string, body []byte, signature string) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return hmac.Equal([]byte(signature), []byte("sha256="+hex.EncodeToString(mac.Sum(nil))))
}

// forward is the one way from a delivery to the hub, whether it was received or fetched.
func (g *GitHub) forward(ctx context.Context, d delivery, patience time.Duration) (accepted, error) {
	if d.name == "ping" {
		g.log().Info("GitHub pinged the webhook", "id", d.guid)
		return accepted{Ignored: "ping"}, nil
	}
	if slices.ContainsFunc(g.IgnoreSenders, func(login string) bool { return login != "" && strings.EqualFold(login, d.Sender) }) {
		g.log().Info("ignored a sender", "sender", d.Sender, "id", d.guid)
		return accepted{Ignored: "sender"}, nil
	}
	return accepted{ID: d.guid}, g.emitOnce(ctx, d.event(), patience)
}

func (g *GitHub) noteReceived(guid string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.received == nil || len(g.received) >= maxReceivedIDs {
		g.received = map[string]bool{} // forgetting costs only a fetch and a repeat
	}
	g.received[guid] = true
}

func (g *GitHub) wasReceived(guid string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.received[guid]
}
