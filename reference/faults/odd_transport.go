package faults

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

var oddTransport = []variant{
	{"awkward-ids", "", "has subscription ids that need escaping in a URL", awkwardIDs},
	{"spacious-json", "", "indents its JSON, pings too, and escapes slashes and all that is not ASCII", func(r *rig) {
		r.use(after(anyRoute, func(_ *exchange, a *answer) { a.body = spacious(a.body) }))
		r.editPushedPings(spacious)
	}},
	{"several-signatures", "", "signs a push with an old secret and another scheme as well",
		beforeOutcall(attemptCall, func(c *outcall) {
			good := c.Header.Get("Webhook-Signature")
			c.signWith([]byte("the secret before the last rotation"))
			c.Header.Set("Webhook-Signature", "v1a,AAAA "+c.Header.Get("Webhook-Signature")+" "+good)
		})},
	{"gives-up-attempts", "", "is slow to take in a receiver's answer, and gives an attempt up when its webhook goes",
		onOutcall(attemptCall, sendWhileWanted)},
	{"wordy-headers", "", "adds parameters to Content-Type, Cache-Control and WWW-Authenticate, and varies their case",
		after(anyRoute, func(_ *exchange, a *answer) {
			if a.header.Get("Content-Type") == "application/json" {
				a.header.Set("Content-Type", `Application/JSON; charset="UTF-8"`)
			}
			a.header["Cache-Control"] = []string{"private, max-age=0", "No-Store"}
			if a.header.Get("WWW-Authenticate") != "" {
				a.header.Set("WWW-Authenticate", `Basic realm="people", bearer realm="agents", error="invalid_token"`)
			}
		})},
	{"no-keep-alive", "", "closes the connection after each answer",
		after(anyRoute, func(_ *exchange, a *answer) { a.header.Set("Connection", "close") })},
	{"gzip", "", "compresses every answer for a client that accepts that", func(r *rig) {
		writers := sync.Pool{New: func() any { w, _ := gzip.NewWriterLevel(nil, gzip.HuffmanOnly); return w }}
		r.use(after(anyRoute, func(x *exchange, a *answer) {
			if len(a.body) == 0 || !strings.Contains(x.Header.Get("Accept-Encoding"), "gzip") {
				return
			}
			var packed bytes.Buffer
			w := writers.Get().(*gzip.Writer)
			defer writers.Put(w)
			w.Reset(&packed)
			_, _ = w.Write(a.body) // a buffer takes everything
			_ = w.Close()
			a.body = packed.Bytes()
			a.header.Set("Content-Encoding", "gzip")
		}))
	}},
	{"path-prefix", "", "serves under /teams/events/v1", func(r *rig) {
		const prefix = "/teams/events/v1"
		r.path = prefix + r.path
		r.use(around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			http.StripPrefix(prefix, next).ServeHTTP(w, req)
		}))
	}},
}

func awkwardIDs(r *rig) {
	const mark = "team a/é?"
	r.use(before(anySubRoute, func(x *exchange) {
		outer := x.URL.EscapedPath()
		parts := strings.Split(outer, "/")
		id, _ := url.PathUnescape(parts[2])
		if id, marked := strings.CutPrefix(id, mark); marked {
			parts[2] = url.PathEscape(id)
		} else {
			parts[2] = "unknown"
		}
		x.URL.Path, x.URL.RawPath = strings.Join(parts, "/"), ""
		if !x.is(deadLetters) { // whose links repeat the path; the hub finds its base URL in it
			x.RequestURI = strings.Replace(x.RequestURI, outer, x.URL.Path, 1)
		}
	}))
	r.use(editSubs(func(sub object) { sub["id"] = mark + sub.text("id") }))
	r.use(editAnswer(wait, func(ping object) { ping["subscription"] = mark + ping.text("subscription") }))
	r.editPushedPings(func(body []byte) []byte {
		ping := asObject(decode(body))
		ping["subscription"] = mark + ping.text("subscription")
		return encode(ping)
	})
}

// spacious spells JSON in another way, and leaves any other text alone.
func spacious(text []byte) []byte {
	var indented, out bytes.Buffer
	if jsontext.Depth(text) > 64 || json.Indent(&indented, text, "", "\t") != nil {
		return text
	}
	escaped := false
	for _, c := range indented.String() {
		switch {
		case c == '/' && !escaped:
			out.WriteString(`\/`)
		case c > '~':
			for _, unit := range utf16.Encode([]rune{c}) {
				fmt.Fprintf(&out, `\u%04X`, unit)
			}
		default:
			out.WriteRune(c)
		}
		escaped = c == '\\' && !escaped
	}
	return out.Bytes()
}

func sendWhileWanted(c *outcall) (*http.Response, error) {
	ctx, giveUp := context.WithCancel(c.Context())
	defer giveUp()
	webhook := c.storedSub().Webhook
	go func() {
		defer giveUp()
		for delay.Sleep(ctx, 5*time.Millisecond) && c.storedSub().Webhook == webhook {
		}
	}()
	resp, err := c.send(ctx)
	if err == nil && !delay.Sleep(ctx, 40*time.Millisecond) {
		resp.Body.Close()
		return nil, ctx.Err()
	}
	return resp, err
}
