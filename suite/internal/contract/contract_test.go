package contract

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func TestEachViolationNamesItsOwnRequirement(t *testing.T) {
	c, err := Load(spec.Embedded())
	if err != nil {
		t.Fatal(err)
	}
	const ping = `"hub":"http://h","subscription":"s","cursor":"1","pending":1`
	const info = `"spec":"0.1","implementation":{"name":"n","version":"1"},"limits":{"max_event_bytes":65536,"max_wait_s":5}`
	for _, test := range []struct {
		request, sent string
		status        int
		body, header  string
		want          []string
	}{
		{request: "GET /subscriptions/s/wait?timeout=1s", status: 200, body: "{" + ping + "}"},
		{request: "GET /subscriptions/s/wait", status: 200, body: "{" + ping + `,"data":1}`, want: []string{"ping-thin"}},
		{request: "GET /subscriptions/s/wait", status: 200, body: "{" + ping + `,"cursor":1}`, want: []string{"ping-members"}},
		{request: "GET /subscriptions/s/wait", status: 200, body: "{" + ping + "}", header: "Content-Type: text/plain", want: []string{"json-answers"}},
		{request: "GET /subscriptions/s/wait", status: 204, header: "Wake-State: asleep", want: []string{"park-wait"}},
		{request: "GET /subscriptions/s/wait?timeout=soon", status: 204, want: []string{"wait-timeout-invalid"}},
		{request: "GET /events?limit=0", status: 200, body: `{"events":[],"cursor":0}`, want: []string{"limit-invalid"}},
		{request: "GET /events", status: 200, body: `{"events":[{"type":"t"}],"cursor":2147483648}`, want: []string{"cursor-format", "event-completed"}},
		{request: "GET /events", status: 200, body: "{\"events\":[],\"cursor\":\"\xff\"}", want: []string{"json-answers"}},
		{request: "GET /events", status: 302, want: []string{"documented-statuses"}},
		{request: "GET /events", status: 503, body: "<html>"},
		{request: "GET /events", status: 414, body: "<html>"},
		{request: "GET /events", status: 429, body: "<html>"},
		{request: "GET /events", status: 431, body: "<html>"},
		{request: "GET /events", status: 502, body: "<html>"},
		{request: "GET /events", status: 504, body: "<html>"},
		{request: "POST /events", status: 413, body: "<html>"},
		{request: "PUT /events", status: 405, body: "<html>"},
		{request: "GET /subscriptions/%00/wait", status: 400, body: "<html>"},
		{request: "GET /subscriptions/%ff", status: 400, body: "<html>"},
		{request: "GET /subscriptions/%c3%a9", status: 400, body: "<html>", want: []string{"documented-statuses"}},
		{request: "GET /subscriptions/%00", status: 500, want: []string{"documented-statuses"}},
		{request: "POST /subscriptions", status: 201, body: `{"id":"s","filter":{},"cursor":"1","pending":0}`},
		{request: "POST /events", sent: `{"type":"t","id":null,"source":null,"subject":null,"time":null,"specversion":null}`, status: 201, body: `{"id":"i","seq":1}`},
		{request: "POST /events", sent: `{"type":null}`, status: 201, body: `{"id":"i","seq":1}`, want: []string{"emit-invalid"}},
		{request: "GET /events", status: 400, body: `{"error":"e","code":"not_found"}`, want: []string{"error-format"}},
		{request: "GET /events", status: 400, body: `Bad Request`, want: []string{"error-format"}},
		{request: "POST /events", sent: `{"type":"a,b"}`, status: 201, body: `{"id":"i","seq":1}`, want: []string{"emit-invalid"}},
		{request: "POST /events", sent: `{"type":"t","data":` + strings.Repeat("[", 30_000) + strings.Repeat("]", 30_000) + "}", status: 201, body: `{"id":"i","seq":1}`},
		// const and if/then, which kin-openapi ignores across files.
		{request: "GET /info", status: 200, body: "{" + info + `,"profiles":["core"]}`},
		{request: "GET /info", status: 200, body: "{" + info + `,"profiles":["core"],"spec":"0.2"}`, want: []string{"info-format"}},
		{request: "GET /info", status: 200, body: "{" + info + `,"profiles":["core","push"]}`, want: []string{"info-format"}},
	} {
		method, target, _ := strings.Cut(test.request, " ")
		e := &check.Exchange{Method: method, URL: "http://h/prefix" + target, RequestBody: []byte(test.sent), Status: test.status,
			ResponseBody: []byte(test.body), ResponseHeader: http.Header{"Content-Type": {"application/json; charset=utf-8"}}}
		e.Path, _, _ = strings.Cut(target, "?")
		if name, value, ok := strings.Cut(test.header, ": "); ok {
			e.ResponseHeader.Set(name, value)
		}
		var got []string
		for _, v := range c.Validate(e) {
			got = append(got, v.Requirement)
		}
		if slices.Sort(got); !slices.Equal(got, test.want) {
			t.Errorf("%s answered %d %s: %v, want %v", test.request, test.status, test.body, got, test.want)
		}
	}
}
