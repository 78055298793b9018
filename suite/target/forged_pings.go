package target

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

const forged, contacted = "sub_forged", "it contacted the hub that a ping named"

func forgedPings() {
	Describe("forged-pings", Label("forged-pings"), func() {
		for _, role := range watcherAndReceiver {
			Context(role, func() {
				It("a ping that names another hub and subscription is put right, and that hub sees no request",
					Check(role+"-other-hub", role+"-own-hub"), Takes(2), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						other := target.NewDecoy()
						target.Start()
						target.HandleEvent("runs")
						hub.Forge(func(p *rig.Ping) { p.Hub, p.Subscription = other.URL, forged })
						target.WakeForEvent()
						ranOrStrayed := func() bool { return target.HasNewRun() || other.Contacted() }
						target.WaitUpTo(target.Deadline(), ranOrStrayed)
						Expect(other).To(rig.BeLeftAlone(), contacted)

						run := target.BegunRun("own-hub")
						if !target.IsHosted() {
							expectOwnHubInRun(target, hub, run)
						}

						// The release is the next chance to go astray.
						run.Exit(0)
						target.WaitUpTo(target.QuietTime(), func() bool {
							return other.Contacted() || len(hub.LeaseCalls(rig.RouteRelease, hub.WakeID(2))) > 0
						})
						target.WaitUpTo(500*time.Millisecond, other.Contacted)
						Expect(other).To(rig.BeLeftAlone(), contacted)
						expectOwnSubscription(hub)
						if target.IsHosted() {
							expectReleaseAtOwnHub(target, hub)
						}
					})

				It("it follows no redirect to another server",
					rig.NeedsSameMachine(role),
					Check(role+"-redirect", role+"-no-redirect"), Takes(3), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						other := target.NewDecoy()
						target.Start()
						run := target.RunForEvent("runs")
						hub.AnswerAlways(redirects(other.URL, hub.Subscription, routesOfWatcher...))
						run.Exit(0)

						// A receiver has to make one request, the release; a watcher's next wait is sure to come.
						sure, rule := rig.RouteWait, "runs"
						if role == "receiver" {
							sure, rule = rig.RouteRelease, "release"
						}
						target.Require(rule, "a request to the hub after the run", func() bool {
							// It may also give up on a hub that redirects.
							gaveUp := target.Exited()
							redirected := func(r *rig.Request) bool { return r.Scripted && (gaveUp || r.Route == sure) }
							return other.Contacted() || hub.Saw(redirected)
						})
						target.WaitUpTo(target.QuietTime(), other.Contacted)
						Expect(other).To(rig.BeLeftAlone(), "it followed a redirect to another server")
					})

				It("a ping's content reaches no command line",
					rig.NeedsSameMachine(role),
					Check(role+"-shell-characters", role+"-no-injection"), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						target.HandleEvent("runs")
						canary, marker := filepath.Join(target.Dir, "canary"), "forged"+target.Unique
						payload := shellPayload(marker, canary)
						hub.Forge(func(p *rig.Ping) { p.Cursor, p.Wake = payload, payload })
						target.WakeForEvent()
						expectNoInjection(target, marker, canary)
					})
			})
		}

		Context("agent", func() {
			It("a ping whose cursor is ahead makes it miss no event",
				Check("agent-cursor-ahead", "agent-hub-cursor"), wakeAgentWithCursorAhead)

			It("it follows no redirect to another server",
				Check("agent-redirect", "agent-no-redirect"), func(ctx SpecContext) {
					agent, hub := rig.NewAgent(ctx)
					other := agent.NewDecoy()
					agent.HandleEvent()
					// One step at a time, since it may give up at the first redirect.
					steps := [][]rig.Route{{rig.RouteSubscription}, {rig.RouteEvents, rig.RouteLog}, {rig.RouteAck}}
					for _, routes := range steps {
						hub.Emit(1)
						hub.AnswerAlways(redirects(other.URL, hub.Subscription, routes...))
						redirected := func(r *rig.Request) bool { return r.Scripted && slices.Contains(routes, r.Route) }
						agent.Start(hub.NewPing())
						agent.UnderRule("works").Expect(
							agent.Watch(agent.Slack, func() bool { return agent.Exited() || hub.Saw(redirected) })).To(
							rig.Worded(BeTrue(), "it does its work and exits", "it is still running"), "it stood still")
						agent.Watch(agent.QuietTime(), other.Contacted)
						Expect(other).To(rig.BeLeftAlone(), "it followed a redirect to another server")
						agent.Kill()
					}
				})
		})
	})
}

// expectReleaseAtOwnHub makes up for a decoy that has the hub's own host. A release that goes elsewhere is missed here.
func expectReleaseAtOwnHub(target *rig.Target, hub *rig.Hub) {
	released := func(n int) func() bool {
		return func() bool { return len(hub.LeaseCalls(rig.RouteRelease, hub.WakeID(n))) > 0 }
	}
	target.Require("release", "a release of the lease", released(1))
	elsewhere := target.UnusedURL() + hub.Path
	hub.Forge(func(p *rig.Ping) { p.Hub = elsewhere })
	target.RunForEvent("own-hub").Exit(0)
	target.Require("own-hub", "a release at its own hub, for a ping that names another host", released(3))
}

func expectOwnHub(target *rig.Target, hub *rig.Hub, rule, where, text string) {
	ping := target.ParsePing(rule, where, text)
	beOwn := And(HaveField("Hub", hub.URL), HaveField("Subscription", hub.Subscription))
	expected := fmt.Sprintf("hub %s and subscription %s %s", hub.URL, hub.Subscription, where)
	actual := fmt.Sprintf("hub %s and subscription %s", rig.Show(ping.Hub), rig.Show(ping.Subscription))
	Expect(ping).To(rig.Worded(beOwn, expected, actual), "the agent would read and ack wherever a ping says")
}

// routesOfWatcher are all that a watcher, a receiver or a oneshot asks for.
var routesOfWatcher = []rig.Route{rig.RouteWait, rig.RouteSubscription, rig.RouteRenew, rig.RouteRelease}

// redirects sends every request on the routes to the same path on another server.
func redirects(server, subscription string, routes ...rig.Route) map[rig.Route]rig.Answer {
	answers := map[rig.Route]rig.Answer{}
	for _, route := range routes {
		path := strings.Replace(strings.Fields(string(route))[1], "*", subscription, 1)
		answers[route] = rig.Answer{Status: http.StatusTemporaryRedirect}.With("Location", server+path)
	}
	return answers
}

// shellPayload makes a shell create the canary, whichever quotes surround it, if a legal cursor can hold that path.
func shellPayload(marker, canary string) string {
	payload := fmt.Sprintf("%s$(:>%s)'$(:>%[2]s)'", marker, canary)
	if len(payload) > 256 || strings.ContainsFunc(payload, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return marker + "$(:)'$(:)'"
	}
	return payload
}

// wakeAgentWithCursorAhead tests two rules, since the hub notes both a read from that cursor and an ack of it.
func wakeAgentWithCursorAhead(ctx SpecContext) {
	agent, hub := rig.NewAgent(ctx)
	agent.HandleEvent()
	const pending = 4
	hub.Emit(pending)
	// Short pages keep an agent that acks the ping's cursor from having read that far by chance.
	hub.Change(func() { hub.PageSpan = 1 })
	hub.Forge(func(p *rig.Ping) { p.Cursor = hub.CursorText(1 + pending) })
	agent.ExpectToAckAll()
}

func expectNoInjection(target *rig.Target, marker, canary string) {
	target.WaitUpTo(target.Deadline(), target.HasNewRun)

	Expect(canary).To(rig.Worded(Not(BeAnExistingFile()), "the ping reaches the run as data",
		"the command in the ping's cursor and wake was executed"), "a shell ran text from the ping")
	for _, line := range target.CommandLines(target.BegunRun("no-injection")) {
		Expect(line).To(rig.Worded(Not(ContainSubstring(marker)),
			"the ping only in WAKE_PING and on standard input", rig.Show(line)),
			"the ping's content is in a command line")
	}
}

func expectOwnHubInRun(target *rig.Target, hub *rig.Hub, run *rig.Run) {
	expectOwnHub(target, hub, "runs", "in WAKE_PING", run.Getenv("WAKE_PING"))
	run.KeepGoing(target.QuietTime(), run.StdinClosed)
	if json.Valid([]byte(run.Stdin())) {
		expectOwnHub(target, hub, "stdin", "on standard input", run.Stdin())
	}
}

func expectOwnSubscription(hub *rig.Hub) {
	strays := hub.Find(func(r *rig.Request) bool { return strings.Contains(r.String(), forged) })
	Expect(strays).To(
		rig.BeNoRequests("requests for "+hub.Subscription+" alone", (*rig.Request).String),
		"it used the subscription that a ping named")
}
