// Package ids makes the hub's ids and tokens.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"
)

var encoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// New returns an id of 48 bits of time and 72 random ones.
// Ids that sort by age keep lists in order and database indexes compact.
func New(prefix string, now time.Time) string {
	var b [17]byte
	binary.BigEndian.PutUint64(b[:], uint64(now.UnixMilli()))
	rand.Read(b[8:])
	return prefix + encoding.EncodeToString(b[2:])
}

// Plausible is false for text that no id could be, and that a database might choke on.
func Plausible(text string) bool {
	return len(text) <= 256 && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// NewToken returns a token of 256 random bits, and its hash. Only the hash is stored.
func NewToken() (token, hash string) {
	token = "wake_" + encoding.EncodeToString(Random(32))
	return token, Hash(token)
}

// Hash is the form in which a token is stored.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Random returns n random bytes.
func Random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
