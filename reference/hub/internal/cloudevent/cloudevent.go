// Package cloudevent checks and completes the events that producers send, and writes them as readers get them.
package cloudevent

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
	"github.com/wakespec/wakespec/reference/hub/internal/strictjson"
)

// Parse checks a producer's event and fills in what it left out. Values are copied as text,
// never decoded and encoded again, so every digit and character survives.
func Parse(body []byte, defaultSource string, now time.Time) (record.Event, error) {
	o, err := strictjson.Parse(body)
	if err != nil {
		return record.Event{}, err
	}
	dropNulls(o)
	o.Require("type")
	if o.Has("data") && o.Has("data_base64") {
		o.Reject("data_base64", "cannot be given together with data")
	}
	e := record.Event{Received: now}
	out := append(make([]byte, 0, len(body)+128+len(defaultSource)), `{"specversion":"1.0"`...)
	for _, m := range o.Members {
		if problem := checkAttribute(m); problem != "" {
			o.Reject(m.Name, "%s", problem)
		}
		// Cloned, or the log would keep the whole request alive.
		switch m.Name {
		case "seq", "specversion":
			continue
		case "id":
			e.ID = strings.Clone(m.Value.Str)
		case "source":
			e.Source = strings.Clone(m.Value.Str)
		case "type":
			e.Type = strings.Clone(m.Value.Str)
		case "subject":
			e.Subject = strings.Clone(m.Value.Str)
		}
		out = appendString(append(out, ','), m.Name)
		out = append(append(out, ':'), m.Value.Raw...)
	}
	if e.ID == "" {
		e.ID = ids.New("evt_", now)
		out = appendMember(out, "id", e.ID)
	}
	if e.Source == "" {
		e.Source = defaultSource
		out = appendMember(out, "source", e.Source)
	}
	if !o.Has("time") {
		out = appendMember(out, "time", now.Format("2006-01-02T15:04:05.000Z"))
	}
	e.JSON = append(out, '}')
	return e, o.Err()
}

// dropNulls removes the attributes that are null, which to CloudEvents are absent.
// Null data is a value, unless data_base64 has the real one.
func dropNulls(o *strictjson.Object) {
	hasBase64 := slices.ContainsFunc(o.Members, func(m strictjson.Member) bool {
		return m.Name == "data_base64" && m.Value.Type != gjson.Null
	})
	o.Members = slices.DeleteFunc(o.Members, func(m strictjson.Member) bool {
		return m.Value.Type == gjson.Null && (m.Name != "data" || hasBase64)
	})
}

// checkAttribute says what is wrong with a member of an event, if anything.
func checkAttribute(m strictjson.Member) (problem string) {
	text, isText := m.Value.Str, m.Value.Type == gjson.String
	switch m.Name {
	case "seq", "data":
	case "type":
		unfit := func(r rune) bool { return r == ',' || r == '*' || unicode.IsControl(r) }
		length := utf8.RuneCountInString(text)
		if length < 1 || length > 255 || strings.ContainsFunc(text, unfit) || hasLoneSurrogate(m.Value) {
			return "must be a string of 1 to 255 characters with no comma, * or control character"
		}
	case "id", "source", "subject", "datacontenttype", "dataschema":
		if text == "" || hasLoneSurrogate(m.Value) {
			return "must be a string of Unicode characters that is not empty"
		}
	case "specversion":
		if text != "1.0" {
			return `must be "1.0"`
		}
	case "time":
		if !isTimestamp(text) {
			return "must be an RFC 3339 timestamp"
		}
	case "data_base64":
		if _, err := base64.StdEncoding.DecodeString(text); err != nil || !isText {
			return "must be a string in base64"
		}
	default:
		if m.Name == "" || strings.Trim(m.Name, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			return "is no attribute name, which has only lower-case letters and digits; put it in data"
		}
		if m.Value.Type == gjson.JSON || m.Value.Type == gjson.Number && strings.ContainsAny(m.Value.Raw, ".eE") {
			return "must be a string, an integer or a boolean; put other values in data"
		}
	}
	return ""
}

// hasLoneSurrogate spots an escape that decodes to U+FFFD, and would make different ids look the same.
func hasLoneSurrogate(v gjson.Result) bool {
	replaced := strings.Count(v.Str, "\ufffd")
	return replaced > 0 && replaced > strings.Count(v.Raw, "\ufffd")+strings.Count(strings.ToLower(v.Raw), `\ufffd`)
}

var timestampSyntax = regexp.MustCompile(
	`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// isTimestamp is RFC 3339, from which time.Parse differs in both directions.
func isTimestamp(text string) bool {
	if !timestampSyntax.MatchString(text) {
		return false
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text[:17]+"00"+text[19:]))
	return err == nil && (text[17:19] != "60" || t.UTC().Format("15:04") == "23:59")
}

// appendMember writes a member whose value is a string, after an earlier member.
func appendMember(out []byte, name, value string) []byte {
	out = appendString(append(out, ','), name)
	return appendString(append(out, ':'), value)
}

func appendString(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(out, quoted...)
}

// Append writes the event as it is read, with its seq.
func Append(out []byte, e record.Event) []byte {
	return appendSeq(append(out, e.JSON[:len(e.JSON)-1]...), e.Seq)
}

// Receipt is the answer to the emit of an event.
func Receipt(e record.Event) []byte {
	return appendSeq(appendString([]byte(`{"id":`), e.ID), e.Seq)
}

// appendSeq ends an object with its seq: an integer, or a string once the log has outgrown those of CloudEvents.
func appendSeq(out []byte, seq record.Seq) []byte {
	if seq > math.MaxInt32 {
		return fmt.Appendf(out, `,"seq":"%d"}`, seq)
	}
	out = strconv.AppendInt(append(out, `,"seq":`...), int64(seq), 10)
	return append(out, '}')
}
