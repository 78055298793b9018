// Package redact keeps tokens and secrets out of everything that a run shows or stores.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// Hidden stands where a secret was that has no name.
const Hidden = "[hidden]"

// shortestSecret keeps a header such as "X-Debug: 1" from hiding every 1 in a report.
// A shorter value is still hidden in its own header or member.
const shortestSecret = 4

var (
	secretMember  = regexp.MustCompile(`("(?:token|secret)"\s*:\s*")((?:[^"\\]|\\.)+)`)
	urlPassword   = regexp.MustCompile(`(://[^/:@\s]*:)[^/@\s]+@`)
	webhookSecret = regexp.MustCompile(`whsec_[A-Za-z0-9+/=]{16,}`)
)

// Set is the secrets of one run. The zero value is ready, and safe for concurrent use.
type Set struct {
	mu sync.Mutex
	// values has what stands in for each form of each secret.
	values   map[string]string
	headers  []string
	replacer *strings.Replacer
}

// Add hides each value, also where it is escaped for a URL or for JSON.
func (s *Set) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if s.values[value] == "" {
			s.hide(value, Hidden)
		}
	}
}

// Name hides a token behind words that say which it is.
func (s *Set) Name(token, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hide(token, "["+name+"]")
}

func (s *Set) hide(value, standIn string) {
	if len(value) < shortestSecret {
		return
	}
	if s.values == nil {
		s.values = map[string]string{}
	}
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	forms := []string{value, url.QueryEscape(value), url.PathEscape(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)}
	for _, form := range forms {
		s.values[form] = standIn
	}
	s.replacer = nil
}

// AddHeaders hides these headers wherever they are shown, and their values wherever they turn up.
func (s *Set) AddHeaders(header http.Header) {
	for name, values := range header {
		if name == "Host" {
			continue
		}
		for _, value := range values {
			// The credential of "Basic abc" or "session=abc" may be echoed without its label.
			s.Add(value, value[strings.LastIndex(value, " ")+1:])
			if cookies, err := http.ParseCookie(value); err == nil {
				for _, cookie := range cookies {
					s.Add(cookie.Value)
				}
			}
		}
		s.mu.Lock()
		s.headers = append(s.headers, name)
		s.mu.Unlock()
	}
}

// Learn hides the tokens and secrets that the exchanges of one check carry. It names each token by its history, and
// numbers the subscriptions and the keys in the order in which the check made them.
func (s *Set) Learn(exchanges ...*check.Exchange) {
	var known history
	for _, e := range exchanges {
		if token, ok := strings.CutPrefix(e.RequestHeader.Get("Authorization"), "Bearer "); ok && !s.has(token) {
			s.Name(token, "a token that was never issued")
		}
		if e.Method == http.MethodGet {
			continue // nothing is issued by a read, and pages are long; Text still hides such a member
		}
		for _, body := range [][]byte{e.RequestBody, e.ResponseBody} {
			s.addMembers(body)
		}
		known.follow(e, s.Name)
	}
}

func (s *Set) has(value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[value] != ""
}

func (s *Set) addMembers(body []byte) {
	if !bytes.Contains(body, []byte(`"token"`)) && !bytes.Contains(body, []byte(`"secret"`)) {
		return
	}
	for _, match := range secretMember.FindAllSubmatch(body, -1) {
		var value string
		if json.Unmarshal([]byte(`"`+string(match[2])+`"`), &value) == nil {
			s.Add(value, strings.TrimPrefix(value, "whsec_"))
		}
	}
}

// Text hides the secrets in text, and only then cuts it to a report's limit.
func (s *Set) Text(text string) string {
	s.mu.Lock()
	if s.replacer == nil {
		var pairs []string
		longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
		for _, value := range slices.SortedFunc(maps.Keys(s.values), longestFirst) {
			pairs = append(pairs, value, s.values[value])
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	replacer := s.replacer
	s.mu.Unlock()
	text = secretMember.ReplaceAllString(replacer.Replace(text), "${1}"+Hidden)
	text = urlPassword.ReplaceAllString(text, "${1}"+Hidden+"@")
	text = strings.ToValidUTF8(webhookSecret.ReplaceAllString(text, Hidden), "\uFFFD")
	if len(text) > report.MaxText {
		const roomForTheMark = 40
		return textsafe.Cut(text, report.MaxText-roomForTheMark)
	}
	return text
}

// Exchange returns the form of an exchange that a report may hold.
func (s *Set) Exchange(e *check.Exchange) report.Exchange {
	return report.Exchange{
		Method: e.Method, URL: s.Text(e.URL), RequestHeaders: s.headerLines(e.RequestHeader), RequestBody: s.Text(string(e.RequestBody)),
		Status: e.Status, ResponseHeaders: s.headerLines(e.ResponseHeader), ResponseBody: s.Text(string(e.ResponseBody)),
		Error: s.Text(e.Err), DurationS: max(0, e.Answered.Sub(e.Sent).Seconds()),
	}
}

const maxHeaderLines = 40

func (s *Set) headerLines(header http.Header) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			token, isBearer := strings.CutPrefix(value, "Bearer ")
			namedByText := isBearer && s.has(token)
			if s.secretHeader(name) && !namedByText {
				value = Hidden
			}
			if len(lines) < maxHeaderLines {
				lines = append(lines, s.Text(name+": "+value))
			}
		}
	}
	return lines
}

func (s *Set) secretHeader(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	always := []string{"Authorization", "Proxy-Authorization", "Cookie", "Set-Cookie"}
	return slices.Contains(always, name) || slices.Contains(s.headers, name)
}
