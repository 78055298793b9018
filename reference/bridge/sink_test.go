package bridge

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestNoBridgeStartsWithASourceThatTheSDKsCannotRead(t *testing.T) {
	r := newRig(t)
	sink := r.sink
	sink.Source = "test/100%"
	refusal := MatchError(ContainSubstring(`"test/100%" is no URI reference`))

	feed := Feed{Sink: sink, Polling: r.once(), URL: sink.Hub.URL(), Type: "t"}
	r.Expect(feed.Run(t.Context())).To(refusal)
	r.Expect(Pipe{Sink: sink, Type: "t"}.Run(t.Context(), strings.NewReader("{}"))).To(refusal)
	github := &GitHub{Sink: sink}
	hook := GitHubHook{APIURL: sink.Hub.URL(), Owner: "octo/hello", ID: 1, Token: "token"}
	r.Expect(github.Reconcile(t.Context(), hook, r.once(), time.Time{})).To(refusal)
	_, err := github.Handler("secret")
	r.Expect(err).To(refusal)
	_, err = Hook{Sink: sink, Token: "token", Routes: []Route{{Path: "/a", Type: "t"}}}.Handler()
	r.Expect(err).To(refusal)
	_, err = Hook{Sink: r.sink, Token: "token", Routes: []Route{{Path: "/a", Type: "t", Source: sink.Source}}}.Handler()
	r.Expect(err).To(refusal)
	r.Expect(r.emits.Load()).To(BeZero())
}
