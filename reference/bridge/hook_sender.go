package bridge

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// stripeTolerance is the age at which Stripe's own libraries refuse a signature.
const stripeTolerance = 5 * time.Minute

var errWrongSignature = errors.New("the signature does not match: the secret is another, or the body was changed")

// A sender is one way to sign and to name a webhook. The user chooses it, never the request:
// with one secret, what Stripe has signed would pass for a webhook of Shopify, which never expires.
type sender struct {
	signatureHeaders []string
	verify           func(body []byte, header http.Header) error
	id               func(http.Header, document) string
	// standard answers challenges. It is nil for other signatures, and with no secret.
	standard *standardwebhooks.Webhook
}

var signatureHeaders = map[string][]string{
	"standard": {standardwebhooks.HeaderWebhookSignature, "Svix-Signature"},
	"stripe":   {"Stripe-Signature"},
	"shopify":  {"X-Shopify-Hmac-Sha256", "Shopify-Hmac-Sha256"},
}

func newSender(name, secret string) (s sender, err error) {
	if name = strings.ToLower(strings.TrimSpace(name)); name == "" || name == "svix" {
		name = "standard"
	}
	s.signatureHeaders = signatureHeaders[name]
	switch name {
	case "standard":
		if s.standard, err = standardwebhooks.NewWebhook(secret); err != nil && secret != "" {
			return s, errors.New("the signing secret must be whsec_ and then base64, " +
				"unless --sender is stripe or shopify")
		}
		s.verify = func(body []byte, h http.Header) error { return s.standard.Verify(body, standardNames(h)) }
		s.id = func(h http.Header, _ document) string { return standardNames(h).Get(standardwebhooks.HeaderWebhookID) }
	case "stripe":
		if secret != "" && !strings.HasPrefix(secret, "whsec_") {
			return s, errors.New("the signing secret of a Stripe endpoint begins with whsec_; it is not the API key")
		}
		s.verify = func(body []byte, h http.Header) error {
			return verifyStripe(secret, body, s.signature(h), time.Now())
		}
		s.id = stripeID
	case "shopify":
		s.verify = func(body []byte, h http.Header) error { return verifyShopify(secret, body, s.signature(h)) }
		s.id = shopifyID
	default:
		return s, fmt.Errorf("%.80q is no known sender: choose standard, svix, stripe or shopify", name)
	}
	return s, nil
}

func (s sender) signature(header http.Header) string {
	return firstHeader(header, s.signatureHeaders...)
}

// check verifies a request's signature. Of one that has another sender's, it says so.
func (s sender) check(body []byte, header http.Header) error {
	if s.signature(header) != "" {
		return s.verify(body, header)
	}
	for name, headers := range signatureHeaders {
		if firstHeader(header, headers...) != "" {
			return fmt.Errorf("the bridge reads this signature only with --sender %s", name)
		}
	}
	return fmt.Errorf("there is no %s header, and no valid token", s.signatureHeaders[0])
}

func firstHeader(header http.Header, names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, header.Get(name))
	}
	return value
}

// standardNames renames Svix's headers. It takes all three or none, so that the id is the one that was signed.
func standardNames(header http.Header) http.Header {
	if header.Get(standardwebhooks.HeaderWebhookSignature) != "" || header.Get("Svix-Signature") == "" {
		return header
	}
	renamed := http.Header{}
	for _, part := range []string{"id", "timestamp", "signature"} {
		renamed.Set("webhook-"+part, header.Get("svix-"+part))
	}
	return renamed
}

func hmacSHA256(secret string, message []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(message)
	return mac.Sum(nil)
}

// verifyStripe reads "t=TIME,v1=HEX", which has a v1 for each secret while one is being replaced.
func verifyStripe(secret string, body []byte, header string, now time.Time) error {
	var timestamp string
	var signatures [][]byte
	for part := range strings.SplitSeq(header, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "t":
			timestamp = value
		case "v1":
			if signature, err := hex.DecodeString(value); err == nil {
				signatures = append(signatures, signature)
			}
		}
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || len(signatures) == 0 {
		return errors.New("the Stripe-Signature header is not like t=TIME,v1=HEX")
	}
	want := hmacSHA256(secret, append([]byte(timestamp+"."), body...))
	if !slices.ContainsFunc(signatures, func(got []byte) bool { return hmac.Equal(want, got) }) {
		return errWrongSignature
	}
	if now.Sub(time.Unix(seconds, 0)) > stripeTolerance {
		return errors.New("the signature is more than 5 minutes old, or the bridge's clock is wrong")
	}
	return nil
}

func stripeID(_ http.Header, d document) string {
	id, _ := d.text("/id")
	return id
}

func verifyShopify(secret string, body []byte, header string) error {
	got, err := base64.StdEncoding.DecodeString(header)
	if err != nil || !hmac.Equal(hmacSHA256(secret, body), got) {
		return errWrongSignature
	}
	return nil
}

// shopifyID is not X-Shopify-Event-Id, which all the webhooks of one action share.
func shopifyID(header http.Header, _ document) string {
	return firstHeader(header, "X-Shopify-Webhook-Id", "Shopify-Webhook-Id")
}
