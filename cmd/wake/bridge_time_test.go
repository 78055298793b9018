//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// killAtEmit starts a bridge, and kills it when the hub has its first event and the bridge does not know that yet.
func (l *laptop) killAtEmit(arguments ...string) {
	l.Helper()
	target, _ := url.Parse(l.hubURL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	taken := make(chan struct{}, 1)
	proxy.ModifyResponse = func(answer *http.Response) error {
		if request := answer.Request; request.Method == http.MethodPost && request.URL.Path == "/events" {
			taken <- struct{}{}
			<-request.Context().Done()
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	l.Cleanup(front.Close)
	bridge := l.start(append(arguments, "--hub", front.URL)...)
	l.await("the bridge's first event", func() bool { return len(taken) > 0 })
	bridge.Kill()
	_, _ = bridge.finish()
}

func TestTwoTimersAndACrashWakeAnAgentOnce(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	_, sub := l.watch("--types", "year.began", "--exec", "cat >>woken; echo >>runs")
	key := l.emitterKey("timer")
	timer := func(more ...string) []string {
		return append([]string{"bridge", "timer", "--token", key, "--cron", "@yearly", "--type", "year.began"}, more...)
	}
	l.refuses(`"61 * * * *" is no cron expression`, timer("--cron", "61 * * * *")...)
	l.refuses("quote the expression", timer("--cron", "0", "9")...)
	l.run(timer("--once", "--state", "one")...)
	asleepForYears := regexp.MustCompile(`"done":"\d+-\d+-\d+`).ReplaceAllString(l.read("one"), `"done":"2020-06-01`)
	l.write("one", asleepForYears)
	l.write("two", asleepForYears)

	l.killAtEmit(timer("--state", "one")...)
	l.start(timer("--state", "one")...).await(`repeat=true`)
	l.start(timer("--state", "two")...).await(`repeat=true`)
	l.awaitNothingPending(sub)
	id := fmt.Sprintf("year.began@%d-01-01T00:00:00Z", time.Now().UTC().Year())
	g.Expect(l.tasks("woken")).To(ConsistOf(HaveField("Event.ID", id)))
	g.Expect(l.read("runs")).To(Equal("\n"))
}

func TestAnApprovalThatNeverComesWakesAnAgentOnce(t *testing.T) {
	for version, hubFlags := range map[string][]string{"0.2": nil, "0.1": {"--fault", "first-version"}} {
		t.Run(version, func(t *testing.T) {
			l, g := newLaptop(t, hubFlags...), NewWithT(t)
			absence := []string{"bridge", "absence", "--start", "approval.requested", "--within", "1s",
				"--end", "approval.granted,approval.denied", "--type", "approval.expired", "--state", "state",
				"--token", l.emitterKey("absence", "approval.expired"), "--interval", "50ms"}
			l.refuses("needs a subscriber key", absence...)
			absence = append(absence, "--read-token", l.subscriberKey())
			l.run(slices.Concat(absence, []string{"--once"})...)
			_, sub := l.watch("--types", "approval.expired", "--exec", "cat >>woken; echo >>runs")

			// This one was answered in time, while the bridge was down.
			hub, _ := l.operator()
			for _, eventType := range []string{"approval.requested", "approval.denied"} {
				event := client.Event{Type: eventType, Source: "test", Subject: "answered", Time: "2020-01-01T00:00:00Z"}
				g.Expect(hub.Emit(t.Context(), event)).Error().To(Succeed())
			}
			l.watch("--types", "task.*", "--emit-key", l.emitterKey("asker", "approval.requested"),
				"--exec", "wake emit approval.requested --subject ignored")
			l.emit("deploy")

			l.killAtEmit(absence...)
			l.start(absence...).await(`repeat=true`)
			l.awaitNothingPending(sub)
			g.Expect(l.tasks("woken")).To(ConsistOf(HaveField("Event.Subject", "ignored")))
			g.Expect(l.read("runs")).To(Equal("\n"))
			asked, _ := time.Parse(time.RFC3339, l.logged("approval.requested")[1].Time)
			expired := l.logged("approval.expired")[0]
			g.Expect(time.Parse(time.RFC3339, expired.Time)).To(BeTemporally(">=", asked.Add(time.Second)))
			g.Expect(l.output("events", "--trace", "deploy")).
				To(MatchRegexp(`\n0 .*task.created.*\n1 .*approval.requested.*\n2 .*approval.expired`))
		})
	}
}
