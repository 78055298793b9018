package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// serve returns a client of a hub under the prefix /base.
func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(http.StripPrefix("/base", handler))
	t.Cleanup(server.Close)
	connections, err := transport.New(check.HubEnv{URL: server.URL + "/base", Token: "operator"})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(connections.Close)
	return New(connections, time.Minute)
}

func TestDoGetsPastThrottling(t *testing.T) {
	g := NewWithT(t)
	var calls atomic.Int32
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader([]int{429, 503, 200, 429}[calls.Add(1)-1])
	})
	var seen []int
	c.Observe = func(e *check.Exchange) { seen = append(seen, e.Status) }
	g.Expect(c.Call(t.Context(), http.MethodGet, "/info", nil)).To(HaveField("Status", 200))

	c.MaxPause = 0
	_, err := c.Call(t.Context(), http.MethodGet, "/info", nil)
	g.Expect(err).To(Equal(&transport.ThrottledError{Status: 429}))
	g.Expect(seen).To(Equal([]int{429, 503, 200, 429}))
}

func TestCleanUpDeletesWhatIsLeftNewestFirst(t *testing.T) {
	g := NewWithT(t)
	var deleted []string
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		id, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodDelete {
			deleted = append(deleted, r.URL.EscapedPath()+" "+r.Header.Get("Authorization"))
		}
		if string(id) == "refused" || r.URL.Path == "/subscriptions/stuck" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprintf(w, `{"id":%q}`, id)
	})
	for _, request := range []string{
		"POST /keys k", "POST /subscriptions stuck", "POST /subscriptions a/b", "POST /subscriptions refused",
		"POST /events e", "POST /subscriptions gone", "DELETE /subscriptions/gone -",
	} {
		words := strings.Fields(request)
		r := transport.Request{Method: words[0], Target: words[1], Body: []byte(words[2]), Token: "owner"}
		_, err := c.Do(t.Context(), r, 0)
		g.Expect(err).NotTo(HaveOccurred())
	}
	c.Observe = func(*check.Exchange) { t.Error("the clean-up was observed") }
	g.Expect(c.CleanUp()).To(HaveLen(1))
	g.Expect(deleted).To(Equal([]string{"/subscriptions/gone Bearer owner",
		"/subscriptions/a%2Fb Bearer operator", "/subscriptions/stuck Bearer operator", "/keys/k Bearer operator"}))
}

func TestCleanUpDeletesSeveralAtOnceAndKeysLast(t *testing.T) {
	g := NewWithT(t)
	var arrivals sync.WaitGroup
	arrivals.Add(3)
	var deleted atomic.Int32
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys/k" {
			g.Expect(deleted.Load()).To(BeEquivalentTo(3))
			return
		}
		arrivals.Done()
		arrivals.Wait()
		deleted.Add(1)
	})
	c.DeletionsAtOnce = 4
	c.Adopt("/subscriptions/a", "/subscriptions/b", "/keys/k", "/subscriptions/c")
	g.Expect(c.CleanUp()).To(BeEmpty())
}

func TestCleanUpStopsAtAHubThatHangsUp(t *testing.T) {
	g := NewWithT(t)
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		g.Expect(r.URL.Path).To(Equal("/subscriptions/b"))
		panic(http.ErrAbortHandler)
	})
	paths := []string{"/keys/k", "/subscriptions/a", "/subscriptions/b"}
	c.Adopt(paths...)
	g.Expect(c.CleanUp()).To(ConsistOf(paths))
}

func TestACreationOutlivesItsContextButNotAbort(t *testing.T) {
	g := NewWithT(t)
	ctx, cancel := context.WithCancel(t.Context())
	aborted, abort := context.WithCancel(t.Context())
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		if r.URL.Path == "/keys" {
			abort()
			<-r.Context().Done()
		}
		fmt.Fprint(w, `{"id":"s"}`)
	})
	c.Abort = aborted
	g.Expect(c.Call(ctx, http.MethodPost, "/subscriptions", nil)).To(HaveField("Status", 200))
	_, err := c.Call(ctx, http.MethodPost, "/subscriptions", nil)
	g.Expect(err).To(MatchError(context.Canceled))
	_, err = c.Call(t.Context(), http.MethodPost, "/keys", nil)
	g.Expect(err).To(MatchError(context.Canceled))
	g.Expect(c.CleanUp()).To(HaveLen(1))
}

func TestWalkPages(t *testing.T) {
	for link, want := range map[string]struct {
		asked string
		err   error
	}{
		"?after=1":                              {"/keys /keys?after=1", nil},
		"https://hub.invalid/base/keys?after=1": {"/keys /keys?after=1", nil},
		"":                                      {"/keys", &LoopError{"/keys"}},
		"../keys":                               {"/keys", &OutsideError{"../keys"}},
		"/basement/keys":                        {"/keys", &OutsideError{"/basement/keys"}},
		"%zz":                                   {"/keys", &OutsideError{"%zz"}},
	} {
		g := NewWithT(t)
		c := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				w.Header().Set("Link", "<"+link+">; rel=next")
			}
		})
		var asked []string
		err := c.WalkPages("/keys", func(target string) *check.Exchange {
			asked = append(asked, target)
			e, err := c.Call(t.Context(), http.MethodGet, target, nil)
			g.Expect(err).NotTo(HaveOccurred())
			return e
		})
		g.Expect([]any{strings.Join(asked, " "), err}).To(Equal([]any{want.asked, want.err}), link)
	}
}

func TestNextLink(t *testing.T) {
	for headers, want := range map[string]string{
		`<a>; rel="next"`:                                 "a",
		`<a,b;c> ;REL = Next , <d>; rel=last`:             "a,b;c",
		`<a>; title="a, b"; rel="next"`:                   "a",
		`<a>; crossorigin; rel="last n\ext"`:              "a",
		`<a>; title="\", <b>; rel=next", <c>; rel=next`:   "c",
		`<a>; title="; rel=next"`:                         "",
		`<a>; rel=first; rel=next`:                        "",
		`<a>; rel=next-archive, <b>; rel="nextish"`:       "",
		`<a>; rel=next; anchor="/other", , <b>; rel=next`: "b",
		"<a>; title=\"open\n<b>; rel=next\n<c>; rel=next": "b",
		`a; rel=next`: "",
	} {
		if got, found := nextLink(strings.Split(headers, "\n")); got != want || found != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", headers, got, found, want)
		}
	}
}

// Whatever a title holds, it neither hides the next link nor passes for one.
func FuzzNextLink(f *testing.F) {
	f.Add("?after=1", `a, b`)
	f.Add("", `\", <x>; rel="next`)
	f.Fuzz(func(t *testing.T, target, title string) {
		if got, _ := nextLink([]string{title}); !strings.Contains(title, got) {
			t.Errorf("%q holds no %q", title, got)
		}
		target = strings.ReplaceAll(target, ">", "%3E")
		title = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(title)
		header := fmt.Sprintf(`<first>; title="%s"; rel=first, <%s>; title="%[1]s"; rel="next"`, title, target)
		if got, found := nextLink([]string{header}); !found || got != target {
			t.Errorf("%s: got %q, %v", header, got, found)
		}
	})
}

func TestAWrongMemberSpoilsNothingElse(t *testing.T) {
	g := NewWithT(t)
	const event = `{"id":1,"seq":7,"raw":"x"}`
	page := PageOf([]byte(`{"events":[` + event + `],"has_more":"no","cursor":"7"}`))
	g.Expect(page).To(Equal(Page{Events: []Event{{Seq: "7", Raw: []byte(event)}}, Cursor: "7"}))
	g.Expect(page.Events[0].Member("raw")).To(MatchJSON(`"x"`))
}

func FuzzPageOf(f *testing.F) {
	f.Add(` { "events" : [ {"data" : [1, {"a":"]"}] , "seq":1}, 7 ,{"data":null,"data":"x"} ] , "cursor":"a" }`)
	f.Add(`{"events":[{"data":{"a":`)
	f.Add(`{"events":[{"data":"a\`)
	f.Fuzz(func(t *testing.T, body string) {
		g, page := NewWithT(t), PageOf([]byte(body))
		var members map[string]json.RawMessage
		var events []json.RawMessage
		once := strings.Count(body, "events") == 1 && !strings.Contains(body, `\`)
		if !once || json.Unmarshal([]byte(body), &members) != nil || json.Unmarshal(members["events"], &events) != nil {
			return
		}
		g.Expect(page.Events).To(HaveLen(len(events)))
		for i, raw := range events {
			g.Expect(page.Events[i].Raw).To(Equal(raw))
			g.Expect(page.Events[i].Data).To(Equal(Decode[map[string]json.RawMessage](raw)["data"]))
			g.Expect(Decode[Event](raw)).To(Equal(page.Events[i]))
		}
	})
}

func TestAPageDecodesAlikeEitherWay(t *testing.T) {
	body := []byte(`{"events":[],"has_more":true,"cursor":7}`)
	want := Page{Events: []Event{}, Cursor: "7", HasMore: true}
	NewWithT(t).Expect([]Page{PageOf(body), Decode[Page](body)}).To(HaveEach(want))
}

func TestQuery(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Query("", 0)).To(BeEmpty())
	g.Expect(Query("a +b", 2, "x.*", "y")).To(Equal("?after=a%20%2Bb&limit=2&types=x.%2A%2Cy"))
}
