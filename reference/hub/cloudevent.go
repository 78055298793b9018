package hub

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// parseEvent checks a producer's event and fills in what it left out. Values are copied as text,
// never decoded and encoded again, so every digit and character survives.
func parseEvent(body []byte, defaultSource string, now time.Time) (Event, error) {
	o, err := parseObject(body)
	if err != nil {
		return Event{}, err
	}
	o.require("type")
	if o.index("data") >= 0 && o.index("data_base64") >= 0 {
		o.reject("data_base64", "cannot be given together with data")
	}
	e := Event{Received: now}
	out := append(make([]byte, 0, len(body)+128+len(defaultSource)), `{"specversion":"1.0"`...)
	for _, m := range o.members {
		if problem := checkAttribute(m); problem != "" {
			o.reject(m.name, "%s", problem)
		}
		// Cloned, or the log would keep the whole request alive.
		switch m.name {
		case "seq", "specversion":
			continue
		case "id":
			e.ID = strings.Clone(m.value.Str)
		case "source":
			e.Source = strings.Clone(m.value.Str)
		case "type":
			e.Type = strings.Clone(m.value.Str)
		case "subject":
			e.Subject = strings.Clone(m.value.Str)
		}
		if m.value.Type != gjson.Null || m.name == "data" { // to CloudEvents, a null extension is an absent one
			out = append(append(append(append(out, `,"`...), m.name...), `":`...), m.value.Raw...)
		}
	}
	if e.ID == "" {
		e.ID = newID("evt_", now)
		out = appendString(append(out, `,"id":`...), e.ID)
	}
	if e.Source == "" {
		e.Source = defaultSource
		out = appendString(append(out, `,"source":`...), e.Source)
	}
	if o.index("time") < 0 {
		out = append(now.AppendFormat(append(out, `,"time":"`...), "2006-01-02T15:04:05.000Z"), '"')
	}
	e.JSON = append(out, '}')
	return e, *o.err
}

// checkAttribute says what is wrong with a member of an event, if anything.
func checkAttribute(m member) (problem string) {
	text, isText := m.value.Str, m.value.Type == gjson.String
	switch m.name {
	case "seq", "data":
	case "type":
		unfit := func(r rune) bool { return r == ',' || r == '*' || unicode.IsControl(r) }
		if text == "" || utf8.RuneCountInString(text) > 255 || strings.ContainsFunc(text, unfit) || hasLoneSurrogate(m.value) {
			return "must be a string of 1 to 255 characters with no comma, * or control character"
		}
	case "id", "source", "subject", "datacontenttype", "dataschema":
		if text == "" || hasLoneSurrogate(m.value) {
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
		if m.name == "" || strings.Trim(m.name, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			return "is no attribute name, which has only lower-case letters and digits; put it in data"
		}
		if m.value.Type == gjson.JSON || m.value.Type == gjson.Number && strings.ContainsAny(m.value.Raw, ".eE") {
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

var timestampSyntax = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// isTimestamp is RFC 3339, from which time.Parse differs in both directions.
func isTimestamp(text string) bool {
	if !timestampSyntax.MatchString(text) {
		return false
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text[:17]+"00"+text[19:]))
	return err == nil && (text[17:19] != "60" || t.UTC().Format("15:04") == "23:59")
}

func isBinaryMode(header http.Header) bool {
	return (header["Ce-Type"] != nil || header["Ce-Specversion"] != nil) &&
		!strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "application/cloudevents")
}

// fromBinaryMode rewrites an event whose attributes came as ce- headers in the JSON format.
func fromBinaryMode(header http.Header, data []byte) ([]byte, error) {
	out := []byte(`{"seq":0`) // a member that parseEvent drops, so that each other one can begin with a comma
	add := func(name, value string) { out = appendString(append(appendString(append(out, ','), name), ':'), value) }
	for field, values := range header {
		name, isAttribute := strings.CutPrefix(strings.ToLower(field), "ce-")
		if !isAttribute || name == "seq" {
			continue
		}
		value, err := url.PathUnescape(values[0])
		if err != nil {
			value = values[0] // some producers do not encode a percent sign
		}
		if !utf8.ValidString(value) || len(values) > 1 {
			return nil, invalid("the header %s must be given once, in percent-encoded UTF-8", field)
		}
		add(name, value)
	}
	contentType := header.Get("Content-Type")
	media, _, _ := mime.ParseMediaType(cmp.Or(contentType, "application/x-www-form-urlencoded"))
	isJSON := strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
	if media == "application/x-www-form-urlencoded" && checkJSON(data) == nil { // what `curl -d` sends
		contentType, isJSON = "application/json", true
	}
	if contentType != "" {
		add("datacontenttype", contentType)
	}
	switch {
	case len(data) == 0:
	case isJSON:
		if err := checkJSON(data); err != nil {
			return nil, err
		}
		out = append(append(out, `,"data":`...), data...)
	case strings.HasPrefix(media, "text/") && utf8.Valid(data):
		add("data", string(data))
	default:
		add("data_base64", base64.StdEncoding.EncodeToString(data))
	}
	return append(out, '}'), nil
}

func appendString(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(out, quoted...)
}

// appendJSON writes the event as it is read, with its seq.
func (e Event) appendJSON(out []byte) []byte {
	out = append(append(out, e.JSON[:len(e.JSON)-1]...), `,"seq":`...)
	return append(e.Seq.appendJSON(out), '}')
}
