package bridge

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestEveryBridgeWarnsOfASourceThatTheSDKsCannotRead(t *testing.T) {
	r := newRig(t)
	sink := r.sink
	sink.Source = "test/100%"
	github := &GitHub{Sink: sink}
	hook := GitHubHook{APIURL: sink.Hub.URL(), Owner: "octo/hello", ID: 1, Token: "token"}
	starts := []func(){
		func() { _ = Feed{Sink: sink, Polling: r.once(), URL: sink.Hub.URL(), Type: "t"}.Run(t.Context()) },
		func() { _ = Pipe{Sink: sink, Type: "t"}.Run(t.Context(), strings.NewReader("")) },
		func() { _ = github.Reconcile(t.Context(), hook, r.once(), time.Time{}) },
		func() { _, _ = github.Handler("secret") },
		func() { _, _ = Hook{Sink: sink, Token: "token", Routes: []Route{{Path: "/a", Type: "t"}}}.Handler() },
		func() {
			route := Route{Path: "/a", Type: "t", Source: sink.Source}
			_, err := Hook{Sink: r.sink, Token: "token", Routes: []Route{route}}.Handler()
			r.Expect(err).To(Succeed())
		},
	}
	for i, start := range starts {
		start()
		r.Expect(strings.Count(r.log(), "is no URI reference")).To(Equal(i + 1))
	}
}
