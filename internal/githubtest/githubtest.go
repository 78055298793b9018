// Package githubtest is a stand-in for GitHub on loopback: one repository, its webhook, and the deliveries API.
package githubtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// What a bridge needs to know about the stand-in.
const (
	Repo   = "octo/hello"
	HookID = 7
	Secret = "stand-in-secret"
	Token  = "stand-in-token"
)

// PageSize is small, so that a few deliveries need several pages.
const PageSize = 3

// Delivery is one attempt to deliver an event.
type Delivery struct {
	ID          int64           `json:"id"`
	GUID        string          `json:"guid"`
	DeliveredAt time.Time       `json:"delivered_at"`
	StatusCode  int             `json:"status_code"`
	Event       string          `json:"event"`
	Action      string          `json:"action"`
	Payload     json.RawMessage `json:"-"`
}

// Server is the stand-in. Its API is under URL + "/api/v3", as GitHub Enterprise Server's is.
type Server struct {
	APIURL string

	t          testing.TB
	mu         sync.Mutex
	events     int
	deliveries []Delivery
	requests   []string
	intercept  func(http.ResponseWriter, *http.Request) bool
}

// Start runs a stand-in until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{t: t}
	mux := http.NewServeMux()
	list := fmt.Sprintf("GET /api/v3/repos/%s/hooks/%d/deliveries", Repo, HookID)
	mux.HandleFunc(list, s.list)
	mux.HandleFunc(list+"/{id}", s.detail)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r.URL.RequestURI())
		switch {
		case r.Header.Get("Authorization") != "Bearer "+Token:
			http.Error(w, `{"message":"Bad credentials"}`, http.StatusUnauthorized)
		case s.intercept == nil || !s.intercept(w, r):
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.APIURL = server.URL + "/api/v3"
	return s
}

// Intercept shows each API request to f, which returns true if it has answered.
func (s *Server) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Requests counts the API requests so far whose URL contains part.
func (s *Server) Requests(part string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.requests), func(uri string) bool { return !strings.Contains(uri, part) }))
}

// IssueOpened makes the event of a new issue. Nothing knows of it until it is sent or recorded.
func (s *Server) IssueOpened(number int, sender string) Delivery {
	return s.event("issues", "opened", number, sender, "")
}

// Commented is like IssueOpened, for a comment.
func (s *Server) Commented(number int, sender string) Delivery {
	return s.event("issue_comment", "created", number, sender,
		fmt.Sprintf(`"comment": {"id": 90, "html_url": "https://github.example/%s/issues/%d#issuecomment-90", "body": "Thanks"},`, Repo, number))
}

func (s *Server) event(name, action string, number int, sender, more string) Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events++
	payload := fmt.Sprintf(`{ "action": %q, %s
		"issue": {"number": %d, "title": "It breaks on \u20ac + 5%%", "html_url": "https://github.example/%[4]s/issues/%[3]d", "body": "Steps"},
		"repository": {"full_name": %[4]q}, "sender": {"login": %q} }`, action, more, number, Repo, sender)
	return Delivery{
		GUID: fmt.Sprintf("00000000-0000-4000-8000-%012d", s.events), DeliveredAt: time.Now().UTC().Truncate(time.Second),
		StatusCode: http.StatusBadGateway, Event: name, Action: action, Payload: json.RawMessage(payload),
	}
}

// Record lists the deliveries without sending them, as when they were lost on the way.
func (s *Server) Record(deliveries ...Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deliveries {
		d.ID = 1<<60 + int64(len(s.deliveries)) // more than a float holds
		s.deliveries = append(s.deliveries, d)
	}
	slices.SortStableFunc(s.deliveries, func(a, b Delivery) int { return a.DeliveredAt.Compare(b.DeliveredAt) })
}

// Send delivers once, with no retry, records the attempt and returns its status.
func (s *Server) Send(webhookURL string, d Delivery) int {
	response, err := http.DefaultClient.Do(Request(webhookURL, d, "application/json", string(d.Payload)))
	if err != nil {
		s.t.Errorf("deliver %s: %v", d.GUID, err)
		return 0
	}
	response.Body.Close()
	d.StatusCode = response.StatusCode
	s.Record(d)
	return d.StatusCode
}

// Request is the signed webhook for d, with the given body.
func Request(webhookURL string, d Delivery, contentType, body string) *http.Request {
	mac := hmac.New(sha256.New, []byte(Secret))
	_, _ = io.WriteString(mac, body)
	request := httptest.NewRequest(http.MethodPost, webhookURL, strings.NewReader(body))
	request.RequestURI = "" // so that a client can send it, too
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("X-GitHub-Event", d.Event)
	request.Header.Set("X-GitHub-Delivery", d.GUID)
	request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	return request
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	end, err := strconv.Atoi(strings.TrimPrefix(r.FormValue("cursor"), "v1_"))
	if err != nil {
		end = len(s.deliveries)
	}
	start := max(0, end-PageSize)
	page := append([]Delivery{}, s.deliveries[start:end]...)
	slices.Reverse(page)
	body, _ := json.Marshal(page)
	if start > 0 {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?cursor=v1_%d>; rel="next"`, r.Host, r.URL.Path, start))
	}
	etag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(body))
	w.Header().Set("ETag", etag)
	if r.Header.Get("If-None-Match") == etag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	_, _ = w.Write(body)
}

func (s *Server) detail(w http.ResponseWriter, r *http.Request) {
	for _, d := range s.deliveries {
		if strconv.FormatInt(d.ID, 10) == r.PathValue("id") {
			_ = json.NewEncoder(w).Encode(struct {
				Delivery
				Request map[string]json.RawMessage `json:"request"`
			}{d, map[string]json.RawMessage{"payload": d.Payload}})
			return
		}
	}
	http.NotFound(w, r)
}
