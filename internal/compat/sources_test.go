package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/mcpevents"
)

const (
	timerBridge   = "timer --cron @daily --tz Europe/Berlin --type day.began"
	absenceBridge = "absence --start job.started --end job.ended --within 1h --type job.late"
	mcpBridge     = `mcp http://mcp.invalid/mcp --event incident --arguments {"severity":"P1"} --subject-from /title`
)

// The state has every tick up to sampleTime as done.
func TestTimerResumes(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		w := &world{}
		w.poll(t, release, 0, timerBridge)
		NewWithT(t).Expect(w.emitted).To(HaveExactElements(And(
			ContainSubstring(`"id":"day.began@`), ContainSubstring(`"missed_since":"2025-01-02T00:00:00+01:00"`))))
	})
}

// The state owes the hub an alarm for a job that ended late, and waits for the end of another.
func TestAbsenceResumes(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		state := stateOf(t, release, "absence")
		stored := decode[struct{ State struct{ Name string } }](t, read(t, state))
		w := resumeAbsence(t, release)
		g := NewWithT(t)
		g.Expect(w.emitted).To(HaveExactElements(ContainSubstring("jobs/late"), ContainSubstring("jobs/open")))
		g.Expect(w.cursors).To(HaveExactElements("3"))
		g.Expect(read(t, state)).To(ContainSubstring(`"name":%q`, stored.State.Name))
		expectNoLoss(t, "the alarms", read(t, release, "bridges", "absence.json"), w.emittedJSON())
	})
}

// The state holds a gap and incident 2 for a hub that was down. The server cannot send them again.
func TestMCPBridgeResumes(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		g, paused := NewWithT(t), copyOf(t, release)
		w := resumeMCP(t, release)
		g.Expect(w.emitted).To(HaveExactElements(
			ContainSubstring("incident.gap"), ContainSubstring("Incident 2"), ContainSubstring("Incident 3")))
		g.Expect(w.cursors).To(HaveExactElements("2"))
		expectNoLoss(t, "the events", read(t, release, "bridges", "mcp.json"), w.emittedJSON())

		t.Log("a pause that the server asked for still holds")
		state := stateOf(t, paused, "mcp")
		write(t, state, strings.Replace(read(t, state), `"not_before":"2025`, `"not_before":"2999`, 1))
		g.Expect(resumeMCP(t, paused).cursors).To(BeEmpty())
	})
}

func resumeAbsence(t *testing.T, home string) *world {
	w := &world{}
	w.poll(t, home, 0, absenceBridge)
	return w
}

func resumeMCP(t *testing.T, home string) *world {
	w := &world{items: []int{3}}
	w.poll(t, home, 0, mcpBridge)
	return w
}

func recordLaterBridges(t *testing.T, release string) {
	(&world{}).poll(t, release, 0, timerBridge)
	(&world{hubIsDown: true}).poll(t, release, 1, absenceBridge)
	(&world{items: []int{1}}).poll(t, release, 0, mcpBridge)
	(&world{items: []int{2}, hubIsDown: true}).poll(t, release, 1, mcpBridge)
	for _, bridge := range []string{"timer", "absence", "mcp"} {
		dateBack(t, stateOf(t, release, bridge))
	}

	next := copyOf(t, release)
	write(t, filepath.Join(release, "bridges", "absence.json"), resumeAbsence(t, next).emittedJSON())
	write(t, filepath.Join(release, "bridges", "mcp.json"), resumeMCP(t, next).emittedJSON())
}

func stateOf(t *testing.T, home, bridge string) string {
	files, err := filepath.Glob(filepath.Join(home, "config", "wake", "bridges", bridge+"-*.json"))
	check(t, err)
	NewWithT(t).Expect(files).To(HaveLen(1))
	return files[0]
}

// dateBack puts sampleTime where a bridge wrote down its own clock.
func dateBack(t *testing.T, file string) {
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[^"]+`)
	write(t, file, times.ReplaceAllStringFunc(read(t, file), func(written string) string {
		if strings.HasPrefix(written, sampleTime.Format(time.DateOnly)) {
			return written
		}
		return sampleTime.Format(time.RFC3339)
	}))
}

// serveJobs is the subscription that an absence reads. The last event has no time, so its wait begins now.
func (w *world) serveJobs(routes *http.ServeMux) {
	answer := func(route, body string) {
		routes.HandleFunc(route, func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, body) })
	}
	answer("POST hub.invalid/subscriptions", `{"id": "jobs"}`)
	answer("POST hub.invalid/subscriptions/jobs/ack", `{"id": "jobs"}`)
	routes.HandleFunc("GET hub.invalid/subscriptions/jobs/events", func(out http.ResponseWriter, r *http.Request) {
		after := r.URL.Query().Get("after")
		w.noteCursor(after)
		if after == "3" {
			fmt.Fprint(out, `{"events": [], "cursor": "3"}`)
			return
		}
		fmt.Fprint(out, `{"cursor": "3", "events": [
			{"seq": "1", "id": "a", "source": "ci", "type": "job.started", "subject": "jobs/late",
				"time": "2025-01-01T08:00:00Z", "correlationid": "first", "depth": 2, "maxdepth": 5},
			{"seq": "2", "id": "b", "source": "ci", "type": "job.ended", "subject": "jobs/late",
				"time": "2025-01-01T10:00:00Z"},
			{"seq": "3", "id": "c", "source": "ci", "type": "job.started", "subject": "jobs/open"}]}`)
	})
}

func (w *world) noteCursor(cursor string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cursors = append(w.cursors, cursor)
}

// incidents is an MCP server that has just one incident. It has skipped some before the second.
func (w *world) incidents(t *testing.T) http.Handler {
	capabilities := &mcp.ServerCapabilities{}
	capabilities.AddExtension(mcpevents.Extension, nil)
	server := mcp.NewServer(&mcp.Implementation{Name: "sample"}, &mcp.ServerOptions{Capabilities: capabilities})
	list := func(context.Context, *mcp.ServerSession, *mcpevents.ListParams) (*mcpevents.ListResult, error) {
		incident := mcpevents.Definition{Name: "incident", Delivery: []string{"poll"}}
		return &mcpevents.ListResult{Result: mcpevents.Complete(), Events: []mcpevents.Definition{incident}}, nil
	}
	poll := func(_ context.Context, _ *mcp.ServerSession, p *mcpevents.PollParams) (*mcpevents.PollResult, error) {
		if p.Cursor != nil {
			w.noteCursor(*p.Cursor)
		}
		n := fmt.Sprint(w.items[0])
		incident := mcpevents.Occurrence{
			EventID: "incident-" + n, Name: "incident", Timestamp: sampleTime.Format(time.RFC3339),
			Data: json.RawMessage(`{"title": "Incident ` + n + `"}`),
		}
		return &mcpevents.PollResult{
			Result: mcpevents.Complete(), Events: []mcpevents.Occurrence{incident},
			Cursor: &n, Truncated: n == "2", NextPollMs: new(0.0),
		}, nil
	}
	check(t, mcp.AddReceivingCustomMethod(server, mcpevents.List, list))
	check(t, mcp.AddReceivingCustomMethod(server, mcpevents.Poll, poll))
	// As a proxy, this loopback server gets requests that name another host.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
}
