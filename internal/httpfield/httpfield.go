// Package httpfield reads the HTTP header fields that tell a client when and where to go on.
package httpfield

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// RetryAfter returns the pause that the answer asks for, in seconds or by a date, or zero.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(date.Sub(Date(header)), 0)
	}
	return 0
}

// Date returns the time by the server's clock, which the answer's other dates go by, or else by ours.
func Date(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*;\s*(?i:rel)\s*=\s*(?:"(?:[^"]*\s)?(?i:next)(?:\s[^"]*)?"|(?i:next)\b)`)

// NextLink returns the reference to the next page as the server wrote it, and whether there is one.
func NextLink(header http.Header) (string, bool) {
	link := nextLink.FindStringSubmatch(strings.Join(header.Values("Link"), ","))
	if link == nil {
		return "", false
	}
	return link[1], true
}
