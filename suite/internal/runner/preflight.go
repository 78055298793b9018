package runner

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/transport"
	"github.com/wakespec/wakespec/suite/report"
)

// hubInfo is read leniently: its format is a check's business.
type hubInfo struct {
	Spec           string
	Specs          []string
	Implementation report.Implementation
	Profiles       []spec.Profile
	Limits         struct {
		MaxEventBytes float64 `json:"max_event_bytes"`
		MaxWaitS      float64 `json:"max_wait_s"`
	}
	TestClock bool `json:"test_clock"`
}

// preflight learns what the hub claims, or gives one diagnosis of why it cannot be tested.
func (h *hubUnderTest) preflight(ctx context.Context) error {
	answer, err := h.client.Call(ctx, http.MethodGet, "/info", nil)
	if err != nil && !errors.Is(err, transport.ErrTooLarge) { // which a check reports
		return h.unreachable(err)
	}
	var info hubInfo
	if answer.Status == http.StatusOK {
		_ = json.Unmarshal(answer.ResponseBody, &info) // keeps the members that have the right type
		h.misstated = misstatedVersions(answer.ResponseBody)
	}
	h.adopt(info)
	if h.env.Keys != nil && info.Spec == "" {
		return fmt.Errorf("%s is not a wake hub that has keys: GET /info answered %d with no description (%s)",
			h.env.URL, answer.Status, firstLine(answer.ResponseBody))
	} else if h.env.Keys != nil {
		return nil
	}

	// A type that nobody emits keeps the answer short, even from a hub that ignores the limit.
	log, err := h.client.Call(ctx, http.MethodGet, "/events?limit=1&types=wakespec.preflight", nil)
	unanswered := transport.IsSilence(err) || transport.IsHangUp(err)
	if errors.Is(err, transport.ErrTooLarge) || unanswered && info.Spec != "" {
		return nil // it is a hub, so the checks can say what is wrong with it
	} else if err != nil {
		return h.unreachable(err)
	}
	var page struct{ Events []json.RawMessage }
	isPage := log.Status == http.StatusOK && json.Unmarshal(log.ResponseBody, &page) == nil && page.Events != nil
	refused := log.Status == http.StatusUnauthorized || log.Status == http.StatusForbidden
	switch {
	case refused && h.env.Token == "":
		return fmt.Errorf("%s wants a token (GET /events answered %d): give the operator's with --token or WAKE_TOKEN, "+
			"or else --subscriber-key and --emitter-key", h.env.URL, log.Status)
	case refused:
		return fmt.Errorf("%s refused the token (GET /events answered %d): the suite needs the operator's",
			h.env.URL, log.Status)
	case log.Status/100 == 3:
		return fmt.Errorf("%s redirects to %q, and the suite follows no redirect: give the final base URL",
			h.env.URL, log.ResponseHeader.Get("Location"))
	case info.Spec == "" && !isPage:
		return fmt.Errorf("%s is not a wake hub: GET /info answered %d with no description, "+
			"and GET /events answered %d with no page (%s); check the URL and its path prefix",
			h.env.URL, answer.Status, log.Status, firstLine(log.ResponseBody))
	}
	return nil
}

// firstLine shows the first line of a body. It drops a word that it would cut, which could be half a token.
func firstLine(body []byte) string {
	const limit = 120
	line, _, _ := strings.Cut(strings.TrimSpace(string(body)), "\n")
	if len(line) > limit {
		line = line[:strings.LastIndex(line[:limit], " ")+1] + "…"
	}
	if line == "" {
		return "no body"
	}
	return textsafe.Line(line)
}

func (h *hubUnderTest) adopt(info hubInfo) {
	h.implementation, h.versions = info.Implementation, info.versions()
	h.env.Profiles = slices.DeleteFunc(spec.Profiles(), func(p spec.Profile) bool {
		return p != spec.Core && (p.Target() || !slices.Contains(info.Profiles, p))
	})
	h.env.TestClock = info.TestClock
	if stated := info.Limits.MaxEventBytes; stated >= check.LeastEventBytes {
		h.env.MaxEventBytes = int(min(stated, 1<<30))
	}
	if stated := info.Limits.MaxWaitS; stated >= check.LeastMaxWait.Seconds() {
		h.env.MaxWait = time.Duration(min(stated, 86400) * float64(time.Second))
	}
}

func (h *hubUnderTest) unreachable(err error) error {
	var certificate *tls.CertificateVerificationError
	var throttled *transport.ThrottledError
	advice := "is the hub running there, and does it speak this scheme?"
	switch {
	case errors.As(err, &certificate):
		advice = "check the host's name, and give a private CA with --ca-cert"
	case strings.Contains(err.Error(), "remote error: tls"):
		advice = "if it wants a client certificate, give one that it trusts with --client-cert and --client-key"
	case isTLSProblem(err):
		advice = "it does not speak TLS: try http://"
	case transport.IsSilence(err), errors.As(err, &throttled):
		advice = "a slow hub needs a larger --slack"
	case isDialProblem(err):
		advice = "is the hub running, and is the URL right?"
	}
	return fmt.Errorf("cannot reach a hub at %s: %w; %s", h.env.URL, err, advice)
}

func isTLSProblem(err error) bool { return strings.Contains(err.Error(), "tls: ") }

// tryCallback finds out once whether the hub calls the suite's listener, so that push checks do not each fail on it.
func (r *run) tryCallback(ctx context.Context) {
	var reached atomic.Bool
	address := r.callback.Handle(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		reached.Store(true)
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, request.URL.Query().Get("hub.challenge"))
	}))
	quoted, _ := json.Marshal(address)
	body := fmt.Appendf(nil,
		`{"filter":{"types":[%q]},"delivery":{"mode":"webhook","url":%s}}`, r.hub.env.Name(check.NewUnique(r.id)), quoted)
	e, err := r.hub.client.Call(ctx, http.MethodPost, "/subscriptions", body)
	r.secrets.Learn(e)
	r.leave(r.hub.client.CleanUp())
	answer := client.Decode[struct{ Code, Error string }](e.ResponseBody) // any other is for the checks to judge
	r.hub.env.ReachesCallback = reached.Load() || err == nil && answer.Code != "verification_failed"
	if r.hub.env.ReachesCallback || !r.plans(spec.Push) {
		return
	}
	if err != nil {
		answer.Error = err.Error()
	}
	r.bar(spec.Push, "the hub cannot or will not reach the suite's callback", fmt.Sprintf(
		"For %s it said: %s\nLet the hub call private addresses and plain HTTP "+
			"(for `wake hub`: --allow-private-targets), or give --callback-listen and a --callback-url "+
			"that it can reach. To leave push out, use --profile.",
		r.callback.URL(), answer.Error))
}
