package explore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	// operator is the variable that holds the operator's token.
	operator variable = "WAKE_TOKEN"
	// grace is how long an interrupted trial may go on, so that it learns what it made and deletes it.
	grace = 3 * time.Second
)

// A variable stands for a text that the hub made. Requests name variables, so that they can be printed as a script.
type variable string

func (v variable) String() string { return "${" + string(v) + "}" }

var placeholder = regexp.MustCompile(`\$\{\w+\}`)

// fill replaces each placeholder in a text.
func fill(text string, with func(variable) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(m string) string { return with(variable(m[2 : len(m)-1])) })
}

// A request's target and body may hold placeholders. In a body, one stands for a JSON string with its quotes.
type request struct {
	method, target, body string
	token                variable
}

// A record is an answered request.
type record struct {
	request
	*check.Exchange
	// began is from before the first attempt.
	began time.Time
	// bound gives the jq path of each variable that was taken from the answer.
	bound map[variable]string
	// linked marks a target that came from a Link header, and so is the hub's text.
	linked bool
}

// A session is the requests of one trial. It is safe for concurrent use.
type session struct {
	*explorer
	// name begins every type, source and id of the trial.
	name string
	// stopped ends the trial between requests, and aborted, a little later, within one.
	stopped, aborted context.Context
	finish           func()

	mu        sync.Mutex
	values    map[variable]string
	counts    map[string]int
	records   []*record
	leftovers []string
}

func (x *explorer) newSession(ctx context.Context) *session {
	aborted, abort := context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(grace, abort) })
	return &session{explorer: x, name: "wakespec.explore." + strings.ToLower(rand.Text()[:12]),
		stopped: ctx, aborted: aborted, finish: func() { stopWatching(); abort() },
		values: map[variable]string{operator: x.env.Token}, counts: map[string]int{}}
}

// A disagreement is an answer that the model rules out.
type disagreement struct{ requirement, expected, actual string }

func (d *disagreement) Error() string { return d.requirement + ": expected " + d.expected }

// halt unwinds a trial, up to attempt.
type halt struct{ error }

func attempt(trial func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case halt:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	trial()
	return nil
}

func disagree(requirement, expected, actual string) {
	panic(halt{&disagreement{requirement, expected, actual}})
}

// same ends the trial unless the hub's value is the model's.
func same[T comparable](requirement, what string, model, hub T) {
	if model != hub {
		disagree(requirement, fmt.Sprintf("%s %#v", what, model), fmt.Sprintf("%#v", hub))
	}
}

func (s *session) value(v variable) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[v]
}

// bind names a text that stands at a jq path in an answer.
func (s *session) bind(r *record, kind, path, value string) variable {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[kind]++
	v := variable(kind + strconv.Itoa(s.counts[kind]))
	s.values[v], r.bound[v] = value, path
	return v
}

func (s *session) exchange(ctx context.Context, r request) (*check.Exchange, error) {
	wire := transport.Request{Method: r.method, Token: s.value(r.token)}
	wire.Target = fill(r.target, func(v variable) string { return escape(s.value(v)) })
	if r.body != "" {
		wire.Body = []byte(fill(r.body, func(v variable) string { return marshal(s.value(v)) }))
	}
	return transport.Patiently(ctx, s.config.Slack, func() (*check.Exchange, error) { return s.client.Send(ctx, wire, s.config.Slack) })
}

// escape suits both a path and a query.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// send makes a request, and holds the answer to the OpenAPI document and the schemas.
func (s *session) send(r request) *record {
	if err := s.stopped.Err(); err != nil {
		panic(halt{err})
	}
	began := time.Now()
	e, err := s.exchange(s.aborted, r)
	if err != nil {
		panic(halt{fmt.Errorf("%s %s: %w", e.Method, e.URL, err)})
	} else if e.Status == http.StatusInsufficientStorage {
		panic(halt{fmt.Errorf("%s %s: the hub has no room left", e.Method, e.URL)})
	}
	answered := &record{request: r, Exchange: e, began: began, bound: map[variable]string{}}
	s.keep(answered)
	for _, v := range s.contract.Validate(e) {
		disagree(v.Requirement, v.Expected, v.Actual)
	}
	return answered
}

// keep also notes what a request made, even where it should have been refused.
func (s *session) keep(r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = append(s.records, r)
	var made struct{ ID string }
	if r.method == http.MethodPost && (r.target == "/subscriptions" || r.target == "/keys") && json.Unmarshal(r.ResponseBody, &made) == nil && made.ID != "" {
		s.leftovers = append(s.leftovers, r.target+"/"+escape(made.ID))
	}
}

func (s *session) cleanUp() {
	defer s.finish()
	for _, target := range slices.Backward(s.leftovers) {
		if _, err := s.exchange(s.aborted, request{method: http.MethodDelete, target: target, token: operator}); err != nil {
			return // the hub is gone or hangs, which the next request will report
		}
	}
}

// learnSecrets waits for a finding, since a long run is given many thousands of tokens.
func (s *session) learnSecrets() {
	for _, r := range s.records {
		s.secrets.Learn(r.Exchange)
	}
}

// show makes a text fit for one line of a report.
func (s *session) show(text string) string {
	const limit = 600
	text = strings.ReplaceAll(s.secrets.Text(strings.TrimSpace(text)), s.name, "$RUN")
	return textsafe.Line(textsafe.Cut(text, limit))
}

// An outcome is a status, with the error code of a refusal.
type outcome string

const (
	ok           outcome = "200"
	created      outcome = "201"
	noContent    outcome = "204"
	invalid      outcome = "400 invalid_request"
	badCursor    outcome = "400 invalid_cursor"
	unauthorized outcome = "401 unauthorized"
	forbidden    outcome = "403 forbidden"
	notFound     outcome = "404 not_found"
	idConflict   outcome = "409 id_conflict"
	notDelivered outcome = "409 not_delivered"
	notBlocking  outcome = "409 not_blocking"
	leaseLost    outcome = "409 lease_lost"
)

// expect returns which of the allowed outcomes the request had.
func (r *record) expect(requirement string, allowed ...outcome) outcome {
	actual := outcome(strconv.Itoa(r.Status))
	if r.Status >= http.StatusBadRequest {
		var refusal struct{ Code outcome }
		_ = json.Unmarshal(r.ResponseBody, &refusal) // a missing code shows in the comparison
		actual += " " + refusal.Code
	}
	if !slices.Contains(allowed, actual) {
		words := make([]string, len(allowed))
		for i, o := range allowed {
			words[i] = string(o)
		}
		disagree(requirement, strings.Join(words, " or "), string(actual))
	}
	if actual == unauthorized && !strings.Contains(strings.ToLower(strings.Join(r.ResponseHeader.Values("WWW-Authenticate"), ",")), "bearer") {
		disagree("auth-challenge", "WWW-Authenticate with the Bearer scheme", "none")
	}
	return actual
}

func decode[T any](r *record) (answer T) {
	if err := json.Unmarshal(r.ResponseBody, &answer); err != nil {
		disagree("json-answers", "a body as openapi.yaml gives it", err.Error())
	}
	return answer
}

// object is a JSON object of a request.
type object map[string]any

func marshal(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // only this package's own values come here
	}
	return string(text)
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^,<]*;\s*rel\s*=\s*(?:"(?:[^"]* )?next[ "]|next\b)`)

// pages sends a request and follows its Link headers. It reports whether it came to the end.
func (s *session) pages(r request, first *record, each func(*record)) bool {
	const maxPages = 40
	for answer, n := first, 1; ; answer, n = s.send(r), n+1 {
		answer.linked = n > 1
		each(answer)
		link := nextLink.FindStringSubmatch(strings.Join(answer.ResponseHeader.Values("Link"), ","))
		if link == nil {
			return true
		}
		here, _ := url.Parse(answer.URL) // it was just requested
		next, err := here.Parse(link[1])
		if err != nil || n == maxPages {
			return false
		}
		// The token goes nowhere but to the hub.
		var under bool
		if r.target, under = strings.CutPrefix(next.String(), s.env.URL); !under || !strings.HasPrefix(r.target, "/") || placeholder.MatchString(r.target) {
			return false
		}
	}
}
