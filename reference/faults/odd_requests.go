package faults

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These use the freedoms in how a request is read, and in who refuses it.
var oddRequests = []variant{
	{"ignores-needless-bodies", "", "does not read the body of a resume, a pause or a rotation",
		before(resume+"|"+pause+"|"+rotateToken, func(x *exchange) { x.body = nil })},
	{"empty-body-subscribes", "", "reads an empty body on POST /subscriptions as {}", before(subscribe, func(x *exchange) {
		if len(x.body) == 0 {
			x.body = []byte("{}")
		}
	})},
	{"nulls-are-refused", "", "is of version 0.1, and refuses an attribute that is null", func(r *rig) {
		r.firstVersionOnly()
		r.use(refusesNulls)
	}},
	{"method-not-allowed", "", "answers a wrong method with 405 and a page", intercept(anyRoute, func(x *exchange) *answer {
		if x.is(anyPath) && !x.is(everyRoute) {
			return htmlPage(http.StatusMethodNotAllowed)
		}
		return x.forward()
	})},
	{"plain-schemas", "", "refuses a schema with $dynamicRef, $dynamicAnchor or an unevaluated keyword",
		refuses(subscribe, func(x *exchange) bool {
			return bytes.Contains(x.body, []byte(`"schema"`)) && optionalKeyword.Match(x.body)
		})},
	{"proxy-pages", "", "has a proxy that answers with a page of its own for 413, and for 400 to a URL with %00 or %ff",
		intercept(anyRoute, func(x *exchange) *answer {
			target, _ := url.PathUnescape(x.URL.RequestURI())
			if !utf8.ValidString(target) || strings.ContainsFunc(target, unicode.IsControl) {
				return htmlPage(http.StatusBadRequest)
			}
			if a := x.forward(); a.status != http.StatusRequestEntityTooLarge {
				return a
			}
			return htmlPage(http.StatusRequestEntityTooLarge)
		})},
	{"proxy-turns-away", "", "has a proxy that turns one request in 100 away with 429 or 503, HTML and no Retry-After",
		turnsAway(100, func() *answer {
			statuses := []int{http.StatusTooManyRequests, http.StatusServiceUnavailable}
			return htmlPage(statuses[rand.N(len(statuses))])
		})},
}

const (
	anyPath    = anySubRoute + "|* /info|* /events|* /subscriptions|* /keys|* /keys/*"
	everyRoute = getInfo + "|" + emit + "|" + anyRead + "|" + givesSub + "|" + listSubs + "|" + unsubscribe + "|" +
		wait + "|" + renew + "|" + release + "|" + deadLetters + "|" + makesToken + "|" + listKeys + "|" + deleteKey +
		"|" + readHistory + "|" + outcome + "|" + resolve
)

var refusesNulls = refuses(emit, func(x *exchange) bool {
	for name, value := range x.json() {
		if value == nil && name != "data" && name != "seq" {
			return x.Header.Get("Ce-Type") == ""
		}
	}
	return false
})

var optionalKeyword = regexp.MustCompile(`"(\$dynamicRef|\$dynamicAnchor|unevaluatedItems|unevaluatedProperties)"\s*:`)

func htmlPage(status int) *answer {
	return &answer{status, http.Header{"Content-Type": {"text/html"}}, []byte("<h1>" + http.StatusText(status) + "</h1>")}
}
