package compat

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// The feed's state has seen entries 1 and 2, and holds entry 3 for a hub that was down. That has left the feed since.
func TestFeedBridgeResumes(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		w := resumeFeed(t, release)
		g := NewWithT(t)
		g.Expect(w.emitted).To(HaveExactElements(ContainSubstring("Entry 3"), ContainSubstring("Entry 4")))
		g.Expect(w.feedRequest.Get("If-None-Match")).To(Equal(`"3"`))
		g.Expect(w.feedRequest.Get("If-Modified-Since")).To(Equal(sampleTime.Format(http.TimeFormat)))
		expectNoLoss(t, "the events", read(t, release, "bridges", "feed.json"), w.emittedJSON())
	})
}

// The state has delivery 1 as older than its place, and names delivery 2 as handled.
func TestGitHubBridgeResumes(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		w := resumeGitHub(t, release)
		NewWithT(t).Expect(w.emitted).To(HaveExactElements(ContainSubstring("delivery-3")))
		expectNoLoss(t, "the events", read(t, release, "bridges", "github.json"), w.emittedJSON())
	})
}

func resumeFeed(t *testing.T, home string) *world {
	w := &world{items: []int{1, 2, 4}}
	w.poll(t, home, 0, feedBridge)
	return w
}

func resumeGitHub(t *testing.T, home string) *world {
	w := &world{items: []int{1, 2, 3}}
	w.poll(t, home, 0, githubBridge)
	return w
}

func recordBridges(t *testing.T, release string) {
	(&world{items: []int{1}}).poll(t, release, 0, feedBridge)
	(&world{items: []int{1, 2}}).poll(t, release, 0, feedBridge)
	(&world{items: []int{1, 2, 3}, hubIsDown: true}).poll(t, release, 1, feedBridge)
	(&world{items: []int{1, 2}}).poll(t, release, 0, githubBridge)

	next := copyOf(t, release)
	write(t, filepath.Join(release, "bridges", "feed.json"), resumeFeed(t, next).emittedJSON())
	write(t, filepath.Join(release, "bridges", "github.json"), resumeGitHub(t, next).emittedJSON())
}

const (
	feedBridge   = "feed http://feed.invalid/news.json"
	githubBridge = "github --api-url http://github.invalid --repo octo/hello --hook-id 7 --github-token sample"
)

// A world is a feed, GitHub, an MCP server and a hub.
// Unlike a real hub it drops no repeat, so it shows all that a bridge sends.
type world struct {
	items     []int // the feed's entries or GitHub's deliveries, oldest first
	hubIsDown bool

	mu          sync.Mutex
	emitted     []string
	feedRequest http.Header
	cursors     []string // from which an absence or an MCP bridge has read
}

func (w *world) emittedJSON() string { return "[\n" + strings.Join(w.emitted, ",\n") + "\n]\n" }

// poll runs a bridge once, with the state that it finds in the home folder.
func (w *world) poll(t *testing.T, home string, status int, bridge string) {
	t.Helper()
	const deliveries = "GET github.invalid/repos/octo/hello/hooks/7/deliveries"
	routes := http.NewServeMux()
	routes.HandleFunc("POST hub.invalid/events", w.emit)
	routes.HandleFunc("GET feed.invalid/news.json", w.feed)
	routes.HandleFunc(deliveries, w.deliveries)
	routes.HandleFunc(deliveries+"/{id}", func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(out, `{"request": {"payload": {"action": "opened", "issue": {"number": %s},
			"repository": {"full_name": "octo/hello"}, "sender": {"login": "octocat"}}}}`, r.PathValue("id"))
	})
	routes.Handle("mcp.invalid/mcp", w.incidents(t))
	w.serveJobs(routes)
	proxy := httptest.NewServer(routes)
	defer proxy.Close()
	u := user{t: t, home: home, proxy: proxy.URL}
	u.run(status, strings.Fields("wake bridge "+bridge+" --once --hub "+hubURL)...)
}

func (w *world) emit(out http.ResponseWriter, r *http.Request) {
	event, err := io.ReadAll(r.Body)
	if err != nil || w.hubIsDown {
		out.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.emitted = append(w.emitted, strings.TrimSpace(string(event)))
	out.WriteHeader(http.StatusCreated)
	fmt.Fprintf(out, `{"id": "any", "seq": "%d"}`, len(w.emitted))
}

func (w *world) feed(out http.ResponseWriter, r *http.Request) {
	w.feedRequest = r.Header
	out.Header().Set("ETag", fmt.Sprintf(`"%d"`, slices.Max(w.items)))
	out.Header().Set("Last-Modified", sampleTime.Format(http.TimeFormat))
	entries := w.newestFirst(`{"id": "entry-%[1]d", "date_published": %[2]q, "title": "Entry %[1]d",
		"url": "http://feed.invalid/%[1]d", "summary": "Some news.", "authors": [{"name": "A. Writer"}]}`)
	fmt.Fprintf(out, `{"version": "https://jsonfeed.org/version/1.1", "title": "News", "items": %s}`, entries)
}

func (w *world) deliveries(out http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(out, w.newestFirst(
		`{"id": %[1]d, "guid": "delivery-%[1]d", "delivered_at": %[2]q, "event": "issues", "action": "opened"}`))
}

// newestFirst makes a JSON array from a format that takes an item's number and its time.
func (w *world) newestFirst(format string) string {
	var items []string
	for _, n := range slices.Backward(w.items) {
		items = append(items, fmt.Sprintf(format, n, sampleTime.Add(time.Duration(n)*time.Hour).Format(time.RFC3339)))
	}
	return "[" + strings.Join(items, ",") + "]"
}
