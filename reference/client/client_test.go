package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := New(" "+server.URL+"/wake/\n", "secret-token\r\n")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRequestsKeepCursorsOpaque(t *testing.T) {
	g, asked := NewWithT(t), make(chan string, 1)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Header.Get("Authorization") + " " + r.RequestURI
		fmt.Fprint(w, `{"cursor":17,"pending":1,"events":[{"seq":"a+/=","type":7,"ext":true}],"new":1}`)
	})
	g.Expect(c.Pending(t.Context(), "a/b", Query{After: "x&y=+"})).To(Equal(Page{
		Cursor: "17", Events: []Event{{Seq: "a+/=", Extensions: map[string]json.RawMessage{"type": []byte("7"), "ext": []byte("true")}}},
	}))
	g.Expect(<-asked).To(Equal("Bearer secret-token /wake/subscriptions/a%2Fb/events?after=x%26y%3D%2B"))
	g.Expect(c.Wait(t.Context(), "s", 55*time.Second)).To(HaveField("Ping.Cursor", Cursor("17")))
	g.Expect(<-asked).To(HaveSuffix("/wait?timeout=55"))
}

func TestErrorsAreTypedAndSafeToPrint(t *testing.T) {
	g := NewWithT(t)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"error":"\u001b[2Jsecret-token","code":"rate_limited"}`)
	})
	_, err := c.Emit(t.Context(), Event{Type: "t"})
	g.Expect(err).To(And(HaveField("Code", "rate_limited"), HaveField("RetryAfter", 7*time.Second),
		MatchError(`the hub answered 429 rate_limited: \x1b[2J[token]`)))
	g.Expect(c.Wait(t.Context(), "s", 0)).Error().To(MatchError(ErrUnreadable))
}

func TestNothingLeadsAwayFromTheHub(t *testing.T) {
	g := NewWithT(t)
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was called") })
	redirecting := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, other.URL(), http.StatusFound) })
	g.Expect(redirecting.Info(t.Context())).Error().To(HaveField("Status", http.StatusFound))

	for link, follows := range map[string]bool{
		"?last": true, "/wake/keys?last": true,
		other.URL() + "/keys?last": false, "/wakeful/keys?last": false, "../keys?last": false, "/wake/%2e%2e/keys?last": false, "?again": false,
	} {
		keys, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery != "last" {
				w.Header().Set("Link", `</first>; rel="first", <`+link+`>; rel="next"`)
			}
			fmt.Fprint(w, `[{"id":"k"}]`)
		}).Keys(t.Context())
		if follows {
			g.Expect(keys, err).To(HaveLen(2), link)
		} else {
			g.Expect(err).To(MatchError(ErrUnreadable), link)
		}
	}
}

func TestSettingsTellUnsetFromZero(t *testing.T) {
	g := NewWithT(t)
	g.Expect(json.Marshal(NewSubscription{})).To(MatchJSON(`{}`))
	g.Expect(json.Marshal(Settings{LeaseS: new(0.0), Budget: &Budget{}})).To(MatchJSON(`{"lease_s":0,"budget":null}`))
}

func FuzzEventRoundTrip(f *testing.F) {
	f.Add(`{"type":"t","seq":3,"data":9007199254740993,"ext":"<","Type":1,"id":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Event
		if json.Unmarshal([]byte(text), &first) != nil {
			return
		}
		g := NewWithT(t)
		encoded, err := jsontext.Marshal(first)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Unmarshal(encoded, &second)).To(Succeed())
		g.Expect(jsontext.Marshal(second)).To(Equal(encoded))
	})
}
