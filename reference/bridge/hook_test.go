package bridge

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const hookSecret = "whsec_c2l4dGVlbiBieXRlcyBvZiBub3RoaW5nISEh"

var hookRoutes = []Route{{Path: "/ci", Type: "ci.done"}, {Path: "/shop/paid", Type: "shop.paid", Source: "test/shop"}}

func (r *rig) hookHandler(h Hook) http.Handler {
	h.Sink, h.Routes = r.sink, hookRoutes
	handler, err := h.Handler()
	r.Expect(err).To(Succeed())
	return handler
}

func post(path, body string, header ...string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return request
}

func withToken(path, body string, header ...string) *http.Request {
	return post(path, body, append(header, "Authorization", "Bearer letmein")...)
}

func TestTypeAndSourceComeFromTheRoute(t *testing.T) {
	r := newRig(t)
	handler := r.hookHandler(Hook{Token: "letmein", Fields: Fields{IDFrom: []string{"/n"}, SubjectFrom: "/who"}})
	const body = `{"type":"admin.reset","source":"test/admin","n":9007199254740993,"who":"ada"}`
	for _, path := range []string{"/ci", "/shop/paid", "/ci"} {
		r.Expect(serve(handler, withToken(path, body, "Ce-Type", "admin.reset"))).To(HaveHTTPStatus(200))
	}
	var got []string
	for _, e := range r.events() {
		got = append(got, fmt.Sprintln(e.Type, e.Source, e.ID, e.Subject, string(e.Data)))
	}
	r.Expect(got).To(Equal([]string{"ci.done test 9007199254740993 ada " + body + "\n", "shop.paid test/shop 9007199254740993 ada " + body + "\n"}))
	r.Expect(serve(handler, withToken("/ci", `{"n":9007199254740993,"who":"bob"}`))).To(HaveHTTPStatus(409))
	r.Expect(serve(handler, withToken("/ci", `{}`))).To(And(HaveHTTPStatus(400), HaveHTTPBody(ContainSubstring("no id at /n"))))
}

func TestAHookWantsItsTokenOrASignature(t *testing.T) {
	r := newRig(t)
	signer, _ := standardwebhooks.NewWebhook(hookSecret)
	signed := func(at time.Time, signedBody, body string) *http.Request {
		signature, _ := signer.Sign("msg_1", at, []byte(signedBody))
		return post("/ci", body, "Webhook-Id", "msg_1", "Webhook-Timestamp", fmt.Sprint(at.Unix()), "Webhook-Signature", "v1,b2xk "+signature)
	}
	byToken, bySignature := r.hookHandler(Hook{Token: "letmein"}), r.hookHandler(Hook{Secret: hookSecret})
	for _, handler := range []http.Handler{byToken, bySignature} {
		for name, request := range map[string]*http.Request{
			"nothing":     post("/ci", "{}"),
			"empty token": post("/ci", "{}", "Authorization", "Bearer "),
			"wrong token": post("/ci", "{}", "Authorization", "Bearer letmei"),
			"altered":     signed(time.Now(), "{}", "{ }"),
			"stale":       signed(time.Now().Add(-time.Hour), "{}", "{}"),
		} {
			r.Expect(serve(handler, request)).To(HaveHTTPStatus(401), name)
		}
	}
	r.Expect(r.emits.Load()).To(BeZero())
	basic := post("/ci", "{}", "Idempotency-Key", "key_1")
	basic.SetBasicAuth("anyone", "letmein")
	r.Expect(serve(byToken, basic)).To(HaveHTTPStatus(200))
	for range 2 {
		r.Expect(serve(bySignature, signed(time.Now(), "{ \"a\" :\t1 }", "{ \"a\" :\t1 }"))).To(HaveHTTPStatus(200))
	}
	r.Expect(r.ids()).To(Equal([]string{"key_1", "msg_1"}))
}

func TestHookBodies(t *testing.T) {
	r := newRig(t)
	handler := r.hookHandler(Hook{Token: "letmein"})
	for i, c := range []struct{ contentType, body, data string }{
		{"application/json; charset=utf-8", "\ufeff{\"a\":1}\r\n", `{"a":1}`},
		{formMediaType, `{"a":"b=c"}`, `{"a":"b=c"}`},
		{formMediaType, "a=1+2&b=x&b=y", `{"a":"1 2","b":["x","y"]}`},
		{formMediaType, "backup done", `"backup done"`},
		{"text/plain", "[ok] a=1", `"[ok] a=1"`},
		{"text/plain", "[ok] a=1", `"[ok] a=1"`}, // with no id, the same body again is another event
	} {
		r.Expect(serve(handler, withToken("/ci", c.body, "Content-Type", c.contentType))).To(HaveHTTPStatus(200))
		r.Expect(r.events()).To(HaveLen(i + 1))
		r.Expect(r.events()[i].Data).To(MatchJSON(c.data))
	}
	r.Expect(serve(handler, withToken("/ci", `{"a":`, "Content-Type", "application/json"))).To(HaveHTTPStatus(400))
	r.Expect(serve(handler, withToken("/ci", "\x80"))).To(HaveHTTPStatus(400))
	r.Expect(serve(handler, withToken("/ci", strings.Repeat("x", maxHookBody+1)))).To(HaveHTTPStatus(413))
	r.Expect(serve(handler, withToken("/other", "{}"))).To(HaveHTTPStatus(404))
	r.Expect(r.events()).To(HaveLen(6))
	r.Expect(serve(handler, withToken("/ci", ""))).To(HaveHTTPStatus(200))
}

func TestAHookDoesNotStartMisconfigured(t *testing.T) {
	for cause, h := range map[string]Hook{
		"a token or a signing secret": {Routes: hookRoutes},
		"base64":                      {Routes: hookRoutes, Secret: "whsec_!"},
		"no path":                     {Token: "t", Routes: []Route{{Path: "/{x}", Type: "a"}}},
		"no event type":               {Token: "t", Routes: []Route{{Path: "/a", Type: "a.*"}}},
		"two routes":                  {Token: "t", Routes: []Route{hookRoutes[0], hookRoutes[0]}},
		"no JSON Pointer":             {Token: "t", Routes: hookRoutes, Fields: Fields{IDFrom: []string{".id"}}},
	} {
		_, err := h.Handler()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func TestAChallengeIsAnsweredAndMakesNoEvent(t *testing.T) {
	r := newRig(t)
	const challenge = "dGhpcnR5LXR3byBieXRlcyBvZiBhIGNoYWxsZW5nZS4="
	sender, err := standardwebhooks.NewWebhook(hookSecret)
	r.Expect(err).To(Succeed())
	handler := r.hookHandler(Hook{Token: "letmein", Secret: hookSecret})
	for _, request := range []*http.Request{
		post("/ci", "", "Webhook-Challenge", challenge),
		post("/ci", "{", "Webhook-Challenge", challenge, "Webhook-Signature", "v1,b2xk"),
		withToken("/shop/paid", "{}", "Webhook-Challenge", challenge),
	} {
		answer := serve(handler, request)
		r.Expect(answer).To(HaveHTTPStatus(204))
		response := answer.Header().Get("Webhook-Challenge-Response")
		r.Expect(sender.VerifyEndpointVerificationResponse(challenge, response)).To(Succeed())
	}
	answer := serve(r.hookHandler(Hook{Token: "letmein"}), withToken("/ci", "{}", "Webhook-Challenge", challenge))
	r.Expect(answer).To(And(HaveHTTPStatus(400), HaveHTTPBody(ContainSubstring("no signing secret"))))
	r.Expect(r.emits.Load()).To(BeZero())
}
