package bridge

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	"golang.org/x/net/http/httpguts"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/internal/mcptest"
)

func (r *rig) mcpBridge() (*mcptest.Server, MCP) {
	server := mcptest.Start(r.t)
	return server, MCP{Sink: r.sink, Polling: r.once(), URL: server.URL, Token: mcptest.Token, Event: "incident.created"}
}

func (r *rig) mcpEvents() (lines []string) {
	for _, event := range r.events() {
		lines = append(lines, fmt.Sprintf("%s %s", event.Type, event.Data))
	}
	return lines
}

func TestMCPEventsFromNowOnArriveInOrder(t *testing.T) {
	r := newRig(t)
	server, m := r.mcpBridge()
	m.Arguments, m.SubjectFrom = json.RawMessage(`{"region": "zürich", "n": 9007199254740993}`), "/id"
	server.Add(`{"id":"old"}`)
	r.Expect(m.Run(t.Context())).To(Succeed())
	server.Add(`{"id":"a","n":9007199254740993}`, `{"id":"b"}`, `{}`)
	r.Expect(m.Run(t.Context())).To(Succeed())

	r.Expect(r.mcpEvents()).To(HaveExactElements(
		`incident.created {"id":"a","n":9007199254740993}`, `incident.created {"id":"b"}`, `incident.created {}`))
	first := r.events()[0]
	r.Expect(first.Subject).To(Equal("a"))
	r.Expect(first.Time).To(Equal("2026-02-19T15:30:00Z"))
	r.Expect(first.Extensions["mcpeventid"]).To(MatchJSON(`"evt_2"`))
	poll := server.Polls()[0]
	r.Expect(poll.Arguments).To(Equal(`{"n":9007199254740993,"region":"zürich"}`))
	r.Expect(poll.Header.Get("Mcp-Name")).To(Equal("incident.created"))
	r.Expect(poll.Header.Get("Mcp-Param-Region")).To(Equal("=?base64?esO8cmljaA==?="))
}

func TestMCPEventsOutliveAnOutageOfTheHubAndTheServersMemory(t *testing.T) {
	r := newRig(t)
	server, m := r.mcpBridge()
	r.Expect(m.Run(t.Context())).To(Succeed())
	server.Add(`{"n":1}`)
	r.hubDown()
	r.Expect(m.Run(t.Context())).NotTo(Succeed())
	r.Expect(os.ReadFile(m.StateFile)).To(ContainSubstring(`"state":{"cursor":"0"`))

	server.Forget()
	r.hubUp()
	r.Expect(m.Run(t.Context())).To(Succeed())
	r.Expect(r.mcpEvents()).To(HaveExactElements(`incident.created {"n":1}`))
}

func TestMCPGapIsReportedOnce(t *testing.T) {
	for allowed, want := range map[string][]string{
		"incident.*":       {`incident.created.gap {"event":"incident.created"}`, `incident.created {"n":2}`},
		"incident.created": {`incident.created {"n":2}`},
	} {
		t.Run(allowed, func(t *testing.T) {
			r := newRig(t, allowed)
			server, m := r.mcpBridge()
			r.Expect(m.Run(t.Context())).To(Succeed())
			server.Add(`{"n":1}`)
			server.Forget()
			server.Add(`{"n":2}`)
			r.Expect(m.Run(t.Context())).To(Succeed())
			r.Expect(m.Run(t.Context())).To(Succeed())
			r.Expect(r.mcpEvents()).To(Equal(want))
			r.Expect(strings.Count(r.log(), "skipped events (truncated)")).To(Equal(1))
		})
	}
}

func TestMCPPauseHoldsAcrossRestartsButNotWhileThereIsMore(t *testing.T) {
	r := newRig(t)
	server, m := r.mcpBridge()
	r.Expect(m.Run(t.Context())).To(Succeed())
	server.Recommend(time.Hour)
	server.Add(`{}`, `{}`, `{}`)
	r.Expect(m.Run(t.Context())).To(Succeed())
	r.Expect(r.events()).To(HaveLen(3))
	r.Expect(server.Polls()).To(HaveLen(3))

	r.Expect(m.Run(t.Context())).To(Succeed())
	r.Expect(server.Polls()).To(HaveLen(3))
}

func TestMCPEventThatIsTooLargeHoldsNoOtherBack(t *testing.T) {
	r := newRig(t)
	server, m := r.mcpBridge()
	r.Expect(m.Run(t.Context())).To(Succeed())
	server.Add(`{"text":"`+strings.Repeat("a", 1<<20)+`"}`, `{"n":2}`)
	r.Expect(m.Run(t.Context())).To(Succeed())
	r.Expect(r.mcpEvents()).To(HaveExactElements(`incident.created `, `incident.created {"n":2}`))
	r.Expect(r.events()[0].Extensions["dataomitted"]).To(MatchJSON("true"))
}

func TestMCPMistakesEndTheBridgeWithTheirCause(t *testing.T) {
	r := newRig(t)
	server, good := r.mcpBridge()
	good.Once = false
	plain := mcp.NewServer(&mcp.Implementation{Name: "plain"}, nil)
	toolsOnly := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return plain }, nil))
	defer toolsOnly.Close()
	deep := strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40)
	for cause, spoil := range map[string]func(*MCP){
		`no event "typo"; it has ["page.sent" "incident.created"]`: func(m *MCP) { m.Event = "typo" },
		"cannot be polled; it is delivered by: webhook":            func(m *MCP) { m.Event = "page.sent" },
		"does not offer the extension":                             func(m *MCP) { m.URL = toolsOnly.URL },
		"401 Unauthorized: give a token":                           func(m *MCP) { m.Token = "wrong-secret" },
		"404 Not Found: is this the URL":                           func(m *MCP) { m.URL += "/wrong-secret" },
		"must start with https://":                                 func(m *MCP) { m.URL = "wrong-secret" },
		"must be a JSON object":                                    func(m *MCP) { m.Arguments = []byte("[]") },
		"32 levels":                                                func(m *MCP) { m.Arguments = []byte(deep) },
	} {
		m := good
		m.StateFile = r.once().StateFile
		spoil(&m)
		r.Expect(m.Run(t.Context())).To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("wrong-secret")))))
	}
	r.Expect(server.Polls()).To(BeEmpty())
}

// The text is what the first release with this bridge writes, and has to open in every later one.
func TestMCPStateOfFormat1Opens(t *testing.T) {
	r := newRig(t)
	server, m := r.mcpBridge()
	server.Add(`{}`, `{}`)
	origin := digest(digest(m.URL, "incident.created", "{}"))
	r.Expect(os.WriteFile(m.StateFile, []byte(`{"format":1,"origin":"`+origin+`","state":{"cursor":"0",
		"not_before":"2020-01-01T00:00:00Z","batch":{"gap":true,"cursor":"2","events":[
		{"eventId":"evt_2","name":"incident.created","timestamp":"2026-02-19T15:30:00Z","data":{"n":2}}]}}}`,
	), 0o600)).To(Succeed())
	r.Expect(m.Run(t.Context())).To(Succeed())
	r.Expect(r.mcpEvents()).To(HaveExactElements(HavePrefix("incident.created.gap"), `incident.created {"n":2}`))
	r.Expect(r.ids()[1]).To(Equal(digest(digest(m.URL, "incident.created", "{}"), "evt_2")))
	r.Expect(server.Polls()).To(HaveExactElements(HaveField("Cursor", "2")))
}

func FuzzMCPRoutingHeaders(f *testing.F) {
	f.Add(`{"properties":{"a":{"x-mcp-header":"A"}}}`, " x\r\nB: c")
	f.Add(`{"properties":{"a":{"x-mcp-header":"A\nB"}}}`, "=?base64?eA==?=")
	f.Add(`{"properties":[`, "plain")
	f.Fuzz(func(t *testing.T, schema, text string) {
		g := NewWithT(t)
		definition := mcpevents.Definition{Name: text, InputSchema: json.RawMessage(schema)}
		header, _ := routingHeaders(definition, map[string]any{"a": text})
		for name, values := range header {
			g.Expect(name).To(Satisfy(httpguts.ValidHeaderFieldName))
			g.Expect(values).To(HaveExactElements(Satisfy(httpguts.ValidHeaderFieldValue)))
		}
		wrapped := "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
		g.Expect(header.Get("Mcp-Name")).To(BeElementOf(text, wrapped))
	})
}
