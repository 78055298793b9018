package hub

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	secretPrefix     = "whsec_"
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
	w.Topic = h.baseURL(c.r)
	if err := h.challenge(c.ctx, *w); err != nil {
		return refuse(http.StatusBadRequest, "verification_failed", "the webhook was not verified: %v", err)
	}
	return nil
}

func (h *Hub) challenge(ctx context.Context, w Webhook) error {
	target, err := url.Parse(w.URL)
	if err != nil || target.Scheme != "https" && target.Scheme != "http" || target.Hostname() == "" || target.User != nil {
		return errors.New("its URL must begin with https:// and a host, with no user or password")
	}
	challenge := rand.Text()
	query := url.Values{"hub.mode": {"subscribe"}, "hub.topic": {w.Topic}, "hub.challenge": {challenge}}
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
	if echo, err := io.ReadAll(io.LimitReader(resp.Body, int64(len(challenge))+1)); err != nil || string(echo) != challenge {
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
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	resp, err := h.send(ctx, http.MethodPost, w.URL, http.Header{
		"Content-Type":      {"application/json"},
		"Webhook-Id":        {p.Wake},
		"Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {sign(w.Secret, p.Wake, timestamp, body)},
	}, body)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, min(httpfield.RetryAfter(resp.Header), maxRetryAfter), nil
}

// send uses the transport directly, which follows no redirect.
func (h *Hub) send(ctx context.Context, method, target string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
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

func signingKey(secret string) []byte {
	encoded, prefixed := strings.CutPrefix(secret, secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !prefixed || strings.ContainsAny(encoded, "\r\n") {
		return nil
	}
	return key
}

func sign(secret, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, signingKey(secret))
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// PushTransport is the default Config.Transport. It checks each address as it connects, after the name
// was resolved, and so uses no proxy.
func PushTransport(allowPrivate bool) http.RoundTripper {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); allowPrivate || err == nil && isPublic(target.Addr()) {
			return nil
		}
		return errors.New("the address is not public; the hub's operator can allow it with --allow-private-targets")
	}}
	return &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
}

// reserved are the ranges that net/netip calls global although they lead to no public host, or can wrap a private one.
var reserved = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"::/8", "100::/64", "2001::/32", "2001:db8::/32", "2002::/16", "fec0::/10",
}

func isPublic(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		address, _ = netip.AddrFromSlice(address.AsSlice()[12:])
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(reserved, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) })
}
