// Package signature signs pushes as Standard Webhooks v1 defines. The suite uses that project's library,
// so the references must not: one mistake could then hide on both sides.
package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// SecretPrefix comes before the base64 of a key.
const SecretPrefix = "whsec_"

// Key returns the key in a secret, or nil unless that is SecretPrefix and the base64 of 24 to 64 bytes.
func Key(secret string) []byte {
	encoded, prefixed := strings.CutPrefix(secret, SecretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !prefixed || len(key) < 24 || len(key) > 64 {
		return nil
	}
	return key
}

// Of returns the webhook-signature for a body and the webhook-id and webhook-timestamp in header.
func Of(key []byte, header http.Header, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", header.Get("Webhook-Id"), header.Get("Webhook-Timestamp"), body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
