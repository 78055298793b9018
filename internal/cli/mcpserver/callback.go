package mcpserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/internal/version"
)

const (
	maxURLBytes    = 2000
	maxAnswerBytes = 4 << 10
	attemptTimeout = 5 * time.Second
)

// A callback is a URL that a client wants its wakes at.
type callback struct {
	id, url string
	key     []byte
	// oldKey signs too for a while after a rotation.
	oldKey      []byte
	oldKeyUntil time.Time
	expires     time.Time
}

// An envelope is a message to a callback that is no event.
type envelope struct {
	Type      string         `json:"type"`
	Challenge string         `json:"challenge,omitempty"`
	Error     *jsonrpc.Error `json:"error,omitempty"`
}

type answer struct {
	status     int
	retryAfter time.Duration
	body       []byte
}

func newCallback(address, secret string, config Config) (callback, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil {
		return callback{}, invalidParams("delivery.url must begin with https:// and a host, with no user or password")
	}
	if len(address) > maxURLBytes {
		return callback{}, invalidParams(fmt.Sprintf("delivery.url is longer than the limit of %d bytes", maxURLBytes))
	}
	if u.Scheme == "http" && !config.AllowPrivateTargets {
		return callback{}, invalidParams("delivery.url must be https, unless the server has --allow-private-targets")
	}
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !prefixed || len(key) < 24 || len(key) > 64 {
		return callback{}, invalidParams("delivery.secret must be whsec_ and the base64 of 24 to 64 bytes")
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", config.Subscription, address))
	return callback{id: fmt.Sprintf("sub_%x", sum[:12]), url: address, key: key}, nil
}

// post sends a signed message. It uses the transport directly, which follows no redirect.
func (c callback) post(ctx context.Context, transport http.RoundTripper, id string, message any) (answer, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return answer{}, err
	}
	now := time.Now()
	signatures, err := c.sign(id, now, body)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return answer{}, errors.New("the URL is malformed")
	}
	request.Header = http.Header{
		"Content-Type":          {"application/json"},
		"User-Agent":            {"wakespec/" + version.Release},
		"Webhook-Id":            {id},
		"Webhook-Timestamp":     {strconv.FormatInt(now.Unix(), 10)},
		"Webhook-Signature":     {signatures},
		"X-Mcp-Subscription-Id": {c.id},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	// The status is the verdict, even if the body breaks off.
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return answer{response.StatusCode, httpfield.RetryAfter(response.Header), text}, nil
}

func (c callback) sign(id string, now time.Time, body []byte) (string, error) {
	keys := [][]byte{c.key}
	if now.Before(c.oldKeyUntil) {
		keys = append(keys, c.oldKey)
	}
	var signatures []string
	for _, key := range keys {
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err != nil {
			return "", err
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return "", err
		}
		signatures = append(signatures, signature)
	}
	return strings.Join(signatures, " "), nil
}

// verify asks the callback whether it wants messages. The reason is one of the extension's few words,
// which is all that the client may learn of an address that it chose.
func (c callback) verify(ctx context.Context, transport http.RoundTripper) (reason string, err error) {
	challenge := rand.Text()
	question := envelope{Type: "verification", Challenge: challenge}
	got, err := c.post(ctx, transport, "msg_verification_"+rand.Text(), question)
	if err != nil {
		return connectionFailure(err), err
	}
	var echo envelope
	_ = json.Unmarshal(got.body, &echo) // a body that is no JSON echoes nothing
	if got.status/100 != 2 || subtle.ConstantTimeCompare([]byte(echo.Challenge), []byte(challenge)) != 1 {
		return "challenge_failed", fmt.Errorf("it did not echo the challenge with a 2xx; its status was %d", got.status)
	}
	return "", nil
}

func connectionFailure(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case untrusted || notTLS:
		return "tls_error"
	}
	return "connection_refused"
}
