package cloudevent

import (
	"cmp"
	"encoding/base64"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/hub/internal/httpapi"
	"github.com/wakespec/wakespec/reference/hub/internal/strictjson"
)

// IsBinaryMode reports whether a request has an event's attributes in its headers.
func IsBinaryMode(header http.Header) bool {
	return (header["Ce-Type"] != nil || header["Ce-Specversion"] != nil) &&
		!strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "application/cloudevents")
}

// FromBinaryMode rewrites an event whose attributes came as ce- headers in the JSON format.
func FromBinaryMode(header http.Header, data []byte) ([]byte, error) {
	out := []byte(`{"seq":0`) // a member that Parse drops, so that each other one can begin with a comma
	for field, values := range header {
		name, isAttribute := strings.CutPrefix(strings.ToLower(field), "ce-")
		if !isAttribute || name == "seq" {
			continue
		}
		value := decodeHeader(values[0])
		if !utf8.ValidString(value) || len(values) > 1 {
			return nil, httpapi.Invalid.Errorf("the header %s must be given once, in percent-encoded UTF-8", field)
		}
		out = appendMember(out, name, value)
	}
	contentType := header.Get("Content-Type")
	media, _, _ := mime.ParseMediaType(cmp.Or(contentType, "application/x-www-form-urlencoded"))
	isJSON := strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
	if media == "application/x-www-form-urlencoded" && strictjson.Check(data) == nil { // what `curl -d` sends
		contentType, isJSON = "application/json", true
	}
	if contentType != "" {
		out = appendMember(out, "datacontenttype", contentType)
	}
	switch {
	case len(data) == 0:
	case isJSON:
		if err := strictjson.Check(data); err != nil {
			return nil, err
		}
		out = append(append(out, `,"data":`...), data...)
	case strings.HasPrefix(media, "text/") && utf8.Valid(data):
		out = appendMember(out, "data", string(data))
	default:
		out = appendMember(out, "data_base64", base64.StdEncoding.EncodeToString(data))
	}
	return append(out, '}'), nil
}

var (
	quotedString = regexp.MustCompile(`^"([^"\\]|\\.)*"$`)
	quotedPair   = regexp.MustCompile(`\\(.)`)
)

// decodeHeader undoes HTTP's quoting and then percent-encoding, as the HTTP binding of CloudEvents says.
// SDKs encode nothing, so quotes within a value and a percent sign that starts no escape are kept.
func decodeHeader(value string) string {
	if strings.HasPrefix(value, `"`) && quotedString.MatchString(value) {
		value = quotedPair.ReplaceAllString(value[1:len(value)-1], "$1")
	}
	decoded, err := url.PathUnescape(value)
	if err != nil {
		return value
	}
	return decoded
}
