package bridge

import (
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/githubtest"
	"github.com/wakespec/wakespec/reference/client"
)

func (r *rig) githubHandler(ignore ...string) http.Handler {
	handler, err := (&GitHub{Sink: r.sink, IgnoreSenders: ignore}).Handler(githubtest.Secret)
	r.Expect(err).To(Succeed())
	return handler
}

func asJSON(d githubtest.Delivery) *http.Request {
	return githubtest.Request("/github", d, "application/json", string(d.Payload))
}

// The vector is from "Validating webhook deliveries" in GitHub's documentation.
func TestGitHubsPublishedSignature(t *testing.T) {
	g := NewWithT(t)
	const secret, signature = "It's a Secret to Everybody", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	g.Expect(signedByGitHub(secret, []byte("Hello, World!"), signature)).To(BeTrue())
	g.Expect(signedByGitHub(secret, []byte("Hello, World!\n"), signature)).To(BeFalse())
	g.Expect(signedByGitHub(secret+".", []byte("Hello, World!"), signature)).To(BeFalse())
}

func TestADeliveryMakesOneSmallEventInEitherEncoding(t *testing.T) {
	r := newRig(t)
	handler, github := r.githubHandler(), githubtest.Start(t)
	first, second := github.IssueOpened(12, "ada"), github.IssueOpened(12, "ada")
	asForm := githubtest.Request("/github", second, formMediaType, "payload="+url.QueryEscape(string(second.Payload)))
	for _, request := range []*http.Request{asJSON(first), asForm, asJSON(first), asJSON(second)} {
		r.Expect(serve(handler, request)).To(HaveHTTPStatus(200))
	}
	r.Expect(r.ids()).To(Equal([]string{first.GUID, second.GUID}))
	for _, event := range r.events() {
		r.Expect([]string{event.Type, event.Source, event.Subject}).To(Equal([]string{"github.issues.opened", "test", "octo/hello#12"}))
		r.Expect(event.Data).To(MatchJSON(`{"repository": "octo/hello", "number": 12, "title": "It breaks on € + 5%",
			"url": "https://github.example/octo/hello/issues/12", "sender": "ada"}`))
	}
}

func TestReferencesOfOtherEvents(t *testing.T) {
	g := NewWithT(t)
	for _, c := range []struct{ name, payload, wantType, wantData string }{
		{"issue_comment", `{"action":"created","issue":{"number":3,"title":"T","html_url":"i"},"comment":{"id":9,"html_url":"c","body":"B"}}`,
			"github.issue_comment.created", `{"number":3,"title":"T","url":"c","comment_id":9}`},
		{"pull_request", `{"action":"labeled","label":{"name":"bug"},"pull_request":{"number":4,"title":"T","html_url":"p","head":{"ref":"fix","sha":"abc"}}}`,
			"github.pull_request.labeled", `{"number":4,"title":"T","url":"p","label":"bug","ref":"fix","sha":"abc"}`},
		{"push", `{"ref":"refs/heads/main","after":"abc","compare":"d","commits":[{}]}`, "github.push", `{"url":"d","ref":"refs/heads/main","sha":"abc"}`},
		{"workflow_run", `{"action":"completed","workflow_run":{"name":"CI","html_url":"w","head_branch":"main","head_sha":"abc","conclusion":"failure"}}`,
			"github.workflow_run.completed", `{"title":"CI","url":"w","ref":"main","sha":"abc","conclusion":"failure"}`},
		{"repository_dispatch", `{"action":"a,b*\n","sender":null,"issue":7}`, "github.repository_dispatch.a_b__", `{}`},
	} {
		d, err := parseDelivery("guid", c.name, []byte(c.payload))
		g.Expect(err).To(Succeed())
		g.Expect(d.event().Type).To(Equal(c.wantType))
		g.Expect(d.event().Data).To(MatchJSON(c.wantData))
	}
}

func TestDeliveriesThatMakeNoEvent(t *testing.T) {
	r := newRig(t)
	handler, github := r.githubHandler("My-Agent[bot]"), githubtest.Start(t)
	d := github.IssueOpened(1, "ada")
	with := func(name, value string) *http.Request {
		request := asJSON(d)
		request.Header.Set(name, value)
		return request
	}
	altered := asJSON(d)
	altered.Body = io.NopCloser(strings.NewReader(string(d.Payload) + " "))
	for name, c := range map[string]struct {
		request *http.Request
		status  int
	}{
		"ping":           {with("X-GitHub-Event", "ping"), 200},
		"ignored sender": {asJSON(github.Commented(1, "my-agent[bot]")), 200},
		"no signature":   {with("X-Hub-Signature-256", ""), 401},
		"altered body":   {altered, 401},
		"no id":          {with("X-GitHub-Delivery", ""), 400},
		"no event name":  {with("X-GitHub-Event", ""), 400},
		"not JSON":       {githubtest.Request("/github", d, "application/json", "Hello, World!"), 400},
		"not an object":  {githubtest.Request("/github", d, "application/json", "[]"), 400},
		"too deep":       {githubtest.Request("/github", d, "application/json", strings.Repeat(`{"a":`, 20_000)), 400},
		"empty form":     {githubtest.Request("/github", d, formMediaType, "other=1"), 400},
		"another path":   {githubtest.Request("/", d, "application/json", string(d.Payload)), 404},
	} {
		r.Expect(serve(handler, c.request)).To(HaveHTTPStatus(c.status), name)
	}
	r.Expect(r.emits.Load()).To(BeZero())
	r.Expect(serve(handler, asJSON(d))).To(HaveHTTPStatus(200))
	r.Expect(r.ids()).To(Equal([]string{d.GUID}))
}

// This calls the steps of the handler, whose time limit a loaded machine could exceed.
func TestPayloadsUpToGitHubsLimit(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const head, tail = `{"issue":{"title":"`, `"}}`
	d := githubtest.Delivery{GUID: "guid", Event: "issues"}
	d.Payload = []byte(head + strings.Repeat("x", maxGitHubPayload-len(head)-len(tail)) + tail)
	read, err := readDelivery(asJSON(d), githubtest.Secret)
	g.Expect(err).To(Succeed())
	g.Expect(len(read.event().Data)).To(BeNumerically("<", 2000))

	d.Payload = append(d.Payload, ' ')
	request := asJSON(d)
	for _, length := range []int64{request.ContentLength, -1} {
		request.ContentLength = length
		_, err = readDelivery(request, githubtest.Secret)
		g.Expect(rejectionFor(err).status).To(Equal(413))
	}
}

func TestNoSuccessUnlessTheHubHasTheEvent(t *testing.T) {
	r := newRig(t, "github.issues.*")
	handler, github := r.githubHandler(), githubtest.Start(t)
	d := github.IssueOpened(1, "ada")
	r.Expect(serve(handler, asJSON(github.Commented(1, "ada")))).To(HaveHTTPStatus(502), "a type that the key lacks")
	r.hubAnswers(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<h1>Welcome</h1>") })
	r.Expect(serve(handler, asJSON(d))).To(HaveHTTPStatus(502), "a 200 from something that is no hub")
	r.hubDown()
	r.Expect(serve(handler, asJSON(d))).To(And(HaveHTTPStatus(503), HaveHTTPHeaderWithValue("Retry-After", "5")))
	r.Expect(r.events()).To(BeEmpty())
}

type silentNetwork struct{}

func (silentNetwork) RoundTrip(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func TestASilentHubDoesNotHoldTheAnswerPastGitHubsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		hub, _ := client.New("http://127.0.0.1", "")
		hub.Transport = silentNetwork{}
		handler, _ := (&GitHub{Sink: Sink{Hub: hub, Log: slog.New(slog.DiscardHandler)}}).Handler(githubtest.Secret)
		start := time.Now() // on the test's own clock
		g.Expect(serve(handler, asJSON(githubtest.Delivery{GUID: "guid", Event: "push", Payload: []byte("{}")}))).To(HaveHTTPStatus(503))
		g.Expect(time.Since(start)).To(BeNumerically("<", 10*time.Second))
	})
}

func FuzzParseDelivery(f *testing.F) {
	f.Add([]byte(`{"action":"opened","issue":{"number":1,"title":"a"},"repository":{"full_name":"a/b"}}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if d, err := parseDelivery("guid", "issues", payload); err == nil {
			if event := d.event(); checkType(event.Type) != nil || len(toJSON(event)) > 64<<10 {
				t.Errorf("an event that no hub need accept: %+v", event)
			}
		}
	})
}
