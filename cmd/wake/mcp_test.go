package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/internal/mcptest"
	"github.com/wakespec/wakespec/reference/client"
)

// An mcpHost is the official SDK's client, with a `wake mcp` of its own on standard input and output.
type mcpHost struct {
	*mcp.ClientSession
	h   *bridgedHub
	cmd *exec.Cmd
}

func (h *bridgedHub) startMCP(sub client.Subscription, arguments ...string) mcpHost {
	cmd := exec.Command("wake", append([]string{"mcp", "--sub", sub.ID}, arguments...)...)
	cmd.Env = cleanEnv(h.t, "HUB_URL="+h.url, "WAKE_TOKEN="+sub.Token)
	c := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	h.Expect(mcp.AddSendingCustomMethod[*mcpSubscribe, *mcpevents.Result](c, "events/subscribe")).To(Succeed())
	session, err := c.Connect(h.t.Context(), &mcp.CommandTransport{Command: cmd, TerminateDuration: patience}, nil)
	h.Expect(err).To(Succeed())
	h.t.Cleanup(func() { session.Close() })
	return mcpHost{session, h, cmd}
}

func (m mcpHost) call(tool, arguments string) string {
	result, err := m.CallTool(m.h.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	m.h.Expect(err).To(Succeed())
	return result.Content[0].(*mcp.TextContent).Text
}

type mcpSubscribe struct {
	mcp.ParamsBase
	Name     string            `json:"name"`
	Delivery map[string]string `json:"delivery"`
}

func (m mcpHost) subscribe(url string) {
	params := &mcpSubscribe{Name: "wake.due", Delivery: map[string]string{
		"mode": "webhook", "url": url, "secret": "whsec_" + strings.Repeat("A", 32),
	}}
	_, err := mcp.CallCustomMethod[*mcpSubscribe, *mcpevents.Result](
		m.h.t.Context(), m.ClientSession, "events/subscribe", params)
	m.h.Expect(err).To(Succeed())
}

func TestMCPServerKilledWithAWakeInFlight(t *testing.T) {
	h := startBridgedHub(t)
	sub, err := h.operator.Subscribe(t.Context(), client.NewSubscription{})
	h.Expect(err).To(Succeed())
	var offered, taken atomic.Int64
	callback := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.Contains(string(body), `"verification"`):
			_, _ = w.Write(body)
		case offered.Add(1) == 1:
			<-r.Context().Done()
		default:
			taken.Add(1)
		}
	}))
	t.Cleanup(callback.Close)
	flags := []string{"--allow-ack", "--allow-private-targets", "--emit-key", h.emitterKey("agent")}
	host := h.startMCP(sub, flags...)
	h.Expect(host.ListTools(t.Context(), nil)).To(HaveField("Tools", HaveLen(4)))
	host.subscribe(callback.URL)
	h.Expect(host.call("wake_emit", `{"type": "task"}`)).To(HavePrefix("Emitted"))
	h.Eventually(offered.Load).Should(BeEquivalentTo(1))
	before := host.call("wake_pending", `{}`)
	h.Expect(host.cmd.Process.Kill()).To(Succeed())

	host = h.startMCP(sub, flags...)
	host.subscribe(callback.URL)
	h.Eventually(taken.Load).Should(BeEquivalentTo(1))
	line := regexp.MustCompile(`(?m)^\{"idempotency_key".*$`).FindString
	h.Expect(line(host.call("wake_pending", `{}`))).To(And(Equal(line(before)), Not(BeEmpty())))
	h.Consistently(taken.Load, "1s").Should(BeEquivalentTo(1))
	h.Expect(host.call("wake_ack", `{"seq": "`+string(h.events()[0].Seq)+`"}`)).To(HaveSuffix("No events are pending."))
	h.Expect(host.Close()).To(Succeed(), "the end of standard input is a clean exit")
}

func TestMCPBridgeKilledInTheMiddleOfABatch(t *testing.T) {
	h := startBridgedHub(t)
	server := mcptest.Start(t)
	handled := filepath.Join(t.TempDir(), "handled")
	subscription := h.watch("cat >> '" + handled + "'")
	// The hub gets the first event of the second batch, and the bridge never hears of that.
	var emits atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(h.behind.Load()) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Path == "/events" && emits.Add(1) == 3 {
				<-r.Request.Context().Done()
			}
			return nil
		},
	})
	t.Cleanup(proxy.Close)
	env := h.emitterEnv("pager", "MCP_TOKEN="+mcptest.Token)
	command := strings.Fields("bridge mcp " + server.URL + " --event incident.created --interval 20ms --hub " + proxy.URL)
	first := startWake(t, env, command...)
	h.Eventually(server.Polls).ShouldNot(BeEmpty())
	server.Add(`{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`)
	h.Eventually(emits.Load).Should(BeEquivalentTo(3))
	first.Kill()

	server.Forget()
	server.Add(`{"n":5}`)
	second := startWake(t, env, command...)
	h.Eventually(h.events).Should(HaveLen(5))
	h.Eventually(subscription).Should(HaveField("Pending", 0))
	text, err := os.ReadFile(handled)
	h.Expect(regexp.MustCompile(`"n":\d`).FindAllString(string(text), -1), err).To(
		HaveExactElements(`"n":1`, `"n":2`, `"n":3`, `"n":4`, `"n":5`))
	h.Expect(second.printed()).To(ContainSubstring("repeat=true"))
	h.Expect(first.printed() + second.printed()).NotTo(ContainSubstring(mcptest.Token))
}

func TestMCPCommandsRefuseMistakes(t *testing.T) {
	h := startBridgedHub(t)
	sub, err := h.operator.Subscribe(t.Context(), client.NewSubscription{})
	h.Expect(err).To(Succeed())
	env := cleanEnv(t, "HUB_URL="+h.url, "WAKE_TOKEN="+sub.Token)
	serve := "mcp --sub " + sub.ID
	poll := "bridge mcp " + mcptest.Start(t).URL + " --token " + h.emitterKey("pager") + " --mcp-token " + mcptest.Token
	for arguments, cause := range map[string]string{
		"mcp":                           "name a subscription",
		"mcp --sub sub_none":            "is gone, or the token is not good for it",
		serve + " --listen 127.0.0.1:0": "clients need a credential",
		serve + " --listen 127.0.0.1:0 --mcp-token " + sub.Token: "must differ",
		serve + " --emit-key " + bridgedHubToken:                 "only an emitter key",
		serve + " --emit-key unknown":                            "no key that the hub knows",
		poll:                                                     "--event",
		poll + " --event typo":                                   `no event "typo"; it has`,
		poll + " --event incident.created --arguments {":         "--arguments is not JSON",
	} {
		printed, err := startWake(t, env, strings.Fields(arguments)...).finish()
		h.Expect(err).To(HaveOccurred(), arguments)
		h.Expect(printed).To(ContainSubstring(cause))
	}
}
