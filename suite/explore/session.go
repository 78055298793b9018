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
	"github.com/wakespec/wakespec/suite/internal/client"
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

// get and post are the operator's requests, until as gives one another token.
func get(target string) request        { return request{http.MethodGet, target, "", operator} }
func post(target, body string) request { return request{http.MethodPost, target, body, operator} }

func (r request) as(token variable) request {
	r.token = token
	return r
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
	// stopped ends the trial between requests. The client's Abort ends it within one, a little later.
	stopped context.Context
	client  *client.Client

	mu      sync.Mutex
	values  map[variable]string
	counts  map[string]int
	records []*record
}

// newSession also returns the function that deletes what the trial made.
func (x *explorer) newSession(ctx context.Context) (s *session, cleanUp func()) {
	s = &session{explorer: x, name: "wakespec.explore." + strings.ToLower(rand.Text()[:12]),
		stopped: ctx, client: client.New(x.connections, x.config.Slack),
		values: map[variable]string{operator: x.env.Token}, counts: map[string]int{}}
	aborted, abort := context.WithCancel(context.WithoutCancel(ctx))
	s.client.Abort = aborted
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(grace, abort) })
	return s, func() {
		s.client.CleanUp()
		stopWatching()
		abort()
	}
}

// A disagreement is an answer that the model rules out.
type disagreement struct{ requirement, expected, actual string }

func (d *disagreement) Error() string { return d.requirement + ": expected " + d.expected }

// trialEnd is the panic that ends a trial early, and attempt returns its error.
type trialEnd struct{ error }

func attempt(trial func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case trialEnd:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	trial()
	return nil
}

func disagree(requirement, expected, actual string) {
	panic(trialEnd{&disagreement{requirement, expected, actual}})
}

// expectSame ends the trial unless the hub's value is the model's.
func expectSame[T comparable](requirement, what string, model, hub T) {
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

// escape suits both a path and a query.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// send makes a request, and validates the answer against the OpenAPI document and the schemas.
func (s *session) send(r request) *record {
	if err := s.stopped.Err(); err != nil {
		panic(trialEnd{err})
	}
	wire := transport.Request{Method: r.method, Token: s.value(r.token)}
	wire.Target = fill(r.target, func(v variable) string { return escape(s.value(v)) })
	if r.body != "" {
		wire.Body = []byte(fill(r.body, func(v variable) string { return marshal(s.value(v)) }))
	}
	began := time.Now()
	e, err := s.client.Do(s.client.Abort, wire, 0)
	if err != nil {
		panic(trialEnd{fmt.Errorf("%s %s: %w", e.Method, e.URL, err)})
	} else if e.Status == http.StatusInsufficientStorage {
		panic(trialEnd{fmt.Errorf("%s %s: the hub has no room left", e.Method, e.URL)})
	} else if e.FromGateway() {
		panic(trialEnd{fmt.Errorf("%s %s: a proxy answered %d in the hub's place", e.Method, e.URL, e.Status)})
	}
	answered := &record{request: r, Exchange: e, began: began, bound: map[variable]string{}}
	s.mu.Lock()
	s.records = append(s.records, answered)
	s.mu.Unlock()
	for _, v := range s.contract.Validate(e) {
		disagree(v.Requirement, v.Expected, v.Actual)
	}
	return answered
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
)

// expect returns which of the allowed outcomes the request had.
func (r *record) expect(requirement string, allowed ...outcome) outcome {
	actual := outcome(strconv.Itoa(r.Status))
	if r.Status >= http.StatusBadRequest {
		actual += " " + client.Decode[struct{ Code outcome }](r.ResponseBody).Code
	}
	if !slices.Contains(allowed, actual) {
		words := make([]string, len(allowed))
		for i, o := range allowed {
			words[i] = string(o)
		}
		disagree(requirement, strings.Join(words, " or "), string(actual))
	}
	challenge := strings.ToLower(strings.Join(r.ResponseHeader.Values("WWW-Authenticate"), ","))
	if actual == unauthorized && !strings.Contains(challenge, "bearer") {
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

// pages visits a page and those that follow it, and reports whether it came to the end.
// It goes round a loop of links, so that the caller finds what is listed twice.
func (s *session) pages(answer *record, visit func(*record)) bool {
	const maxPages = 40
	for n := 1; ; n++ {
		visit(answer)
		next, err := s.client.NextPage(answer.Exchange)
		// A link that looks like a placeholder would be filled in, perhaps with a token.
		if next == "" || n == maxPages || placeholder.MatchString(next) {
			return next == "" && err == nil
		}
		answer = s.send(get(next).as(answer.token))
		answer.linked = true
	}
}
