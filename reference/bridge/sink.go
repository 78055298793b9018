// Package bridge turns webhooks, feeds and streams of JSON into events.
//
// Such sources deliver late, twice or never. A bridge gives each event an id that is the same
// however it arrived, so it can send again whenever it is unsure and let the hub drop the repeats.
package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wakespec/wakespec/internal/uriref"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// Sink is where a bridge sends its events.
type Sink struct {
	Hub    *client.Client // needs no more than an emitter key
	Source string         // a URI reference, or empty for the key's own
	Log    *slog.Logger   // nil for the default
}

func (s Sink) log() *slog.Logger { return cmp.Or(s.Log, slog.Default()) }

// warnOfSource only warns, because the user chose the source, and filters and keys may depend on it.
func (s Sink) warnOfSource(source string) {
	if err := uriref.CheckSource(source); err != nil {
		s.log().Warn(err.Error())
	}
}

const (
	briefly      = time.Second // patience enough for three tries
	forever      = 100 * 365 * 24 * time.Hour
	firstRetry   = 250 * time.Millisecond
	longestRetry = 15 * time.Second
)

// emit tries again for as long as patience allows while the hub is out of order.
// The event needs an id, because a try that seemed to fail may have arrived.
func (s Sink) emit(ctx context.Context, event client.Event, patience time.Duration) (client.Receipt, error) {
	event.Source = cmp.Or(event.Source, s.Source)
	start := time.Now()
	for backoff := firstRetry; ; backoff = min(2*backoff, longestRetry) {
		receipt, err := s.Hub.Emit(ctx, event)
		if err == nil || !isOutage(err) || ctx.Err() != nil {
			return receipt, err
		}
		pause := max(backoff, askedPause(err))
		if time.Since(start)+pause > patience {
			return receipt, err
		}
		s.log().Warn("the hub did not take an event", "id", event.ID, "error", err, "retry_in", pause)
		if !sleep(ctx, pause) {
			return receipt, err
		}
	}
}

// emitOnce is emit for an id that names one thing at the source. A conflict then means that the hub has it already, in another form.
func (s Sink) emitOnce(ctx context.Context, event client.Event, patience time.Duration) error {
	receipt, err := s.emit(ctx, event, patience)
	switch {
	case refusal.In(err).Status == http.StatusConflict:
		s.log().Warn("the hub has this id with another type or subject", "type", event.Type, "id", event.ID)
	case err != nil:
		return err
	default:
		s.logEmitted(event, receipt)
	}
	return nil
}

func (s Sink) logEmitted(event client.Event, receipt client.Receipt) {
	s.log().Info("emitted", "type", event.Type, "id", event.ID, "seq", receipt.Seq, "repeat", receipt.Repeat)
}

// isOutage reports whether the same emit may succeed later with nothing changed on our side.
func isOutage(err error) bool {
	if status := refusal.In(err).Status; status != 0 {
		return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, client.ErrUnreadable) && !errors.Is(err, http.ErrSchemeMismatch)
}

// askedPause is the Retry-After of a refusal by the hub.
func askedPause(err error) time.Duration { return min(refusal.In(err).RetryAfter, longestAskedPause) }

func checkType(eventType string) error {
	if n := utf8.RuneCountInString(eventType); n < 1 || n > 255 || strings.ContainsAny(eventType, ",*") || strings.ContainsFunc(eventType, unicode.IsControl) {
		return fmt.Errorf("%.80q is no event type: it needs 1 to 255 characters, and no comma, * or control character", eventType)
	}
	return nil
}

// digest names a list of texts in 128 bits.
func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Limits on the text that an event quotes, which keep it far below the size that every hub accepts.
const (
	maxTextBytes = 1000
	maxURLBytes  = 2000
)

// excerpt is the start of a text, on one line.
func excerpt(text string) string {
	text = oneLine(text)
	if len(text) > maxTextBytes {
		text = strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
	}
	return text
}

// oneLine puts single spaces between a text's words, without a list of them, which could be eight times its size.
func oneLine(text string) string {
	var line strings.Builder
	for word := range strings.FieldsSeq(text) {
		if line.Len() > 0 {
			line.WriteByte(' ')
		}
		line.WriteString(word)
	}
	return line.String()
}

// wholeURL leaves out a URL that is too long, because a part of one is of no use.
func wholeURL(link string) string {
	if len(link) > maxURLBytes {
		return ""
	}
	return link
}

// toJSON encodes strings and structs of them, which cannot fail, and leaves <, > and & readable.
func toJSON(value any) json.RawMessage {
	text, _ := jsontext.Marshal(value)
	return text
}
