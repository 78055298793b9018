package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// A bridgedHub is a real hub on SQLite. It is reached through a proxy, whose address outlasts a restart.
type bridgedHub struct {
	*WithT
	t        *testing.T
	url, db  string
	process  *process
	behind   atomic.Pointer[url.URL]
	operator *client.Client
}

const bridgedHubToken = "operator-token-of-the-bridged-hub"

func startBridgedHub(t *testing.T) *bridgedHub {
	t.Parallel()
	h := &bridgedHub{WithT: NewWithT(t), t: t, db: filepath.Join(t.TempDir(), "hub.db")}
	h.SetDefaultEventuallyTimeout(patience)
	h.SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(h.behind.Load()) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	h.url = proxy.URL
	h.operator, _ = client.New(h.url, bridgedHubToken)
	h.start()
	return h
}

func (h *bridgedHub) start() {
	h.process = startWake(h.t, cleanEnv(h.t), "hub", "--listen", "127.0.0.1:0", "--db", h.db, "--token", bridgedHubToken)
	behind, _ := url.Parse(h.process.url())
	h.behind.Store(behind)
}

func (h *bridgedHub) kill() {
	h.behind.Store(&url.URL{}) // the port may soon be another test's
	h.process.Kill()
}

func (h *bridgedHub) emitterKey(source string) string {
	key, err := h.operator.CreateKey(h.t.Context(), client.Key{Role: "emitter", Source: source})
	h.Expect(err).To(Succeed())
	return key.Token
}

// emitterEnv is all that a bridge knows of the hub.
func (h *bridgedHub) emitterEnv(source string, more ...string) []string {
	return cleanEnv(h.t, append(more, "HUB_URL="+h.url, "WAKE_TOKEN="+h.emitterKey(source))...)
}

// watch starts a watcher that hands every event to agent, and returns a look at its subscription.
func (h *bridgedHub) watch(agent string) func() (client.Subscription, error) {
	sub, err := h.operator.Subscribe(h.t.Context(), client.NewSubscription{})
	h.Expect(err).To(Succeed())
	startWake(h.t, cleanEnv(h.t), "watch", "--hub", h.url, "--token", sub.Token, "--sub", sub.ID, "--exec", agent).await("watching")
	return func() (client.Subscription, error) { return h.operator.Subscription(h.t.Context(), sub.ID) }
}

func (h *bridgedHub) events() []client.Event {
	page, err := h.operator.Events(h.t.Context(), client.Query{})
	h.Expect(err).To(Succeed())
	return page.Events
}

func TestBridgesDoNotStartWithoutCredentials(t *testing.T) {
	h := startBridgedHub(t)
	withKey, noKey := h.emitterEnv("test"), cleanEnv(t, "HUB_URL="+h.url)
	for _, c := range []struct {
		env              []string
		arguments, cause string
	}{
		{withKey, "github --listen 127.0.0.1:0", "give the webhook's secret"},
		{withKey, "github --repo a/b --hook-id 1 --api-url " + h.url, "GITHUB_TOKEN"},
		{withKey, "github --listen 127.0.0.1:0 --repo a/b --hook-id 1 --github-token t --api-url " + h.url, "give the webhook's secret"},
		{withKey, "hook --listen 127.0.0.1:0", "senders need a credential"},
		{withKey, "hook --listen 127.0.0.1:0 --token same --hook-token same", "must differ"},
		{noKey, "github --listen 127.0.0.1:0 --secret s", "wake key create emitter --source github"},
		{noKey, "pipe --token unknown", "wants an emitter key"},
	} {
		printed, err := startWake(t, c.env, strings.Fields("bridge "+c.arguments)...).finish()
		h.Expect(err).To(HaveOccurred(), c.arguments)
		h.Expect(printed).To(And(ContainSubstring(c.cause), Not(ContainSubstring("listening"))), c.arguments)
	}
}

func TestFeedHookAndPipeFromTheCommandLine(t *testing.T) {
	h := startBridgedHub(t)
	env := h.emitterEnv("sources", "HOOK_TOKEN=letmein")

	answers := make(chan string, 10)
	feed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers <- r.Header.Get("If-None-Match")
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(`{"items": [{"id": "a"}]}`))
	}))
	defer feed.Close()
	for _, condition := range []string{"", `"1"`} {
		_, err := startWake(t, env, "bridge", "feed", feed.URL, "--once", "--backfill").finish()
		h.Expect(err).To(Succeed())
		h.Expect(answers).To(HaveLen(1))
		h.Expect(<-answers).To(Equal(condition))
	}

	hook := startWake(t, env, "bridge", "hook", "--listen", "127.0.0.1:0", "--route", "ci=ci.done,sources/ci", "--subject-from", "/job")
	answer, err := http.Post(strings.Replace(hook.url(), "//", "//any:letmein@", 1)+"/ci", "application/json", strings.NewReader(`{"job": "b"}`))
	h.Expect(err).To(Succeed())
	h.Expect(answer).To(HaveHTTPStatus(200))
	answer.Body.Close()
	hook.Terminate()
	h.Expect(hook.finish()).NotTo(ContainSubstring("letmein"))

	pipe := exec.Command("wake", "bridge", "pipe", "--subject-from", "/of")
	pipe.Env, pipe.Stdin = env, strings.NewReader(`{"type": "line.read", "of": "c"}`+"\nnonsense\n")
	printed, err := startProcess(t, pipe).finish()
	h.Expect(err).To(HaveOccurred())
	h.Expect(printed).To(ContainSubstring("wake: line 2: not JSON"))

	var got []string
	for _, e := range h.events() {
		got = append(got, fmt.Sprintf("%s %s %s", e.Type, e.Source, e.Subject))
	}
	h.Expect(got).To(Equal([]string{"feed.entry sources a", "ci.done sources/ci b", "line.read sources c"}))
}

func TestTheCloudEventsSDKEmitsInBothModes(t *testing.T) {
	h := startBridgedHub(t)
	sender, err := cloudevents.NewClientHTTP(cloudevents.WithTarget(h.url+"/events"), cloudevents.WithHeader("Authorization", "Bearer "+h.emitterKey("sdk")))
	h.Expect(err).To(Succeed())
	var sent []cloudevents.Event
	for _, mode := range []func(context.Context) context.Context{cloudevents.WithEncodingBinary, cloudevents.WithEncodingStructured} {
		for contentType, data := range map[string]any{
			cloudevents.ApplicationJSON: map[string]any{"total": uint64(9007199254740993), "note": "5 €"},
			cloudevents.TextPlain:       "plain €",
			"application/octet-stream":  []byte{0, 0xff},
		} {
			event := cloudevents.NewEvent()
			event.SetID(fmt.Sprint(len(sent)))
			event.SetSource("sdk/orders")
			event.SetType("order.paid")
			event.SetSubject("orders/7")
			event.SetTime(time.Date(2026, 3, 3, 9, 0, 0, 0, time.UTC))
			event.SetExtension("region", "eu")
			h.Expect(event.SetData(contentType, data)).To(Succeed())
			for range 2 {
				result := sender.Send(mode(t.Context()), event)
				h.Expect(cloudevents.IsACK(result)).To(BeTrue(), "%v", result)
			}
			sent = append(sent, event)
		}
	}
	stored := h.events()
	h.Expect(stored).To(HaveLen(len(sent)))
	for i, want := range sent {
		stored[i].Seq = ""
		encoded, _ := stored[i].MarshalJSON()
		got := cloudevents.NewEvent()
		h.Expect(got.UnmarshalJSON(encoded)).To(Succeed())
		h.Expect(got.Context).To(Equal(want.Context))
		h.Expect(got.Data()).To(Equal(want.Data()))
	}
}

// codeBlock returns the only block in the given language on the page about event sources.
func codeBlock(t *testing.T, language string) string {
	page, err := os.ReadFile("../../docs/event-sources.md")
	blocks := strings.Split(string(page), "```"+language+"\n")
	if err != nil || len(blocks) != 2 {
		t.Fatalf("want one %s block in the docs, got %d (%v)", language, len(blocks)-1, err)
	}
	block, _, _ := strings.Cut(blocks[1], "```")
	return block
}
