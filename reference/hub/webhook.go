package hub

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/netguard"
	"github.com/wakespec/wakespec/reference/internal/signature"
)

const (
	attemptTimeout   = 20 * time.Second
	challengeTimeout = 10 * time.Second
	maxRetryAfter    = math.MaxInt32 * time.Second
)

// verify asks a new webhook whether it wants this hub's pings, unless the settings would be refused for s anyway.
func (h *Hub) verify(c *call, given *settings, s Subscription) error {
	w := given.webhook
	if w == nil || w.URL == "" {
		return nil
	}
	if err := given.apply(&s, h.now()); err != nil {
		return err
	}
	w.Topic = h.baseURL(c)
	if err := h.challenge(c.ctx, *w); err != nil {
		return verificationFailed.Errorf("the webhook was not verified: %v", err)
	}
	return nil
}

func (h *Hub) challenge(ctx context.Context, w Webhook) error {
	target, err := url.Parse(w.URL)
	isWeb := err == nil && (target.Scheme == "https" || target.Scheme == "http")
	if !isWeb || target.Hostname() == "" || target.User != nil {
		return errors.New("its URL must begin with https:// and a host, with no user or password")
	}
	challenge := rand.Text()
	query := url.Values{"hub.mode": {"subscribe"}, "hub.topic": {w.Topic}, "hub.challenge": {challenge}}
	query.Set("hub.lease_seconds", "315360000") // WebSub demands it, and nothing expires here: ten years
	target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+query.Encode(), "&")
	ctx, cancel := context.WithTimeout(ctx, challengeTimeout)
	defer cancel()
	resp, err := h.send(ctx, http.MethodGet, target.String(), http.Header{}, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered the challenge with status %d", resp.StatusCode)
	}
	echo, err := io.ReadAll(io.LimitReader(resp.Body, int64(len(challenge))+1))
	if err != nil || string(echo) != challenge {
		return errors.New("its answer was not the value of hub.challenge")
	}
	return nil
}

// post sends a ping, signed as Standard Webhooks v1 defines.
func (h *Hub) post(ctx context.Context, w Webhook, p client.Ping) (status int, retryAfter time.Duration, err error) {
	body, err := json.Marshal(p)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	header := http.Header{
		"Content-Type":      {"application/json"},
		"Webhook-Id":        {p.Wake},
		"Webhook-Timestamp": {strconv.FormatInt(time.Now().Unix(), 10)},
	}
	header.Set("Webhook-Signature", signature.Of(signature.Key(w.Secret), header, body))
	resp, err := h.send(ctx, http.MethodPost, w.URL, header, body)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, min(httpfield.RetryAfter(resp.Header), maxRetryAfter), nil
}

// send uses the transport directly, which follows no redirect.
func (h *Hub) send(ctx context.Context, method, to string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, to, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.URL.Scheme != "https" && !h.config.AllowPrivateTargets {
		return nil, errors.New("plain HTTP is refused; the hub's operator can allow it with --allow-private-targets")
	}
	header.Set("User-Agent", "wakespec-reference/"+version.Release)
	req.Header = header
	return h.config.Transport.RoundTrip(req)
}

// PushTransport is the default Config.Transport. It checks each address as it connects, after the name
// was resolved, and so uses no proxy.
func PushTransport(allowPrivate bool) http.RoundTripper { return netguard.PushTransport(allowPrivate) }
