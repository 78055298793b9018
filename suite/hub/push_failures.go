package hub

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

var (
	needsLoopback = Condition("loopback", "the hub calls the suite on loopback, with no --callback-listen and no TLS")
	needsTimeout  = Condition("timeout", "the hub gives up on a silent receiver within 30 s")
)

// failingStatuses has each class, and those that senders single out. It lacks 421, after which HTTP lets a client
// repeat a request by itself.
var failingStatuses = List(300, 301, 302, 304, 307, 308, 400, 401, 402, 403, 404, 405, 406, 408, 409, 413, 415, 422,
	425, 429, 451, 499, 500, 501, 502, 503, 504, 599)

// failures lists the ways to fail that take no time and no port of their own.
func failures(hub *Hub) []Reply {
	ways := append(Statuses(failingStatuses...),
		Reply{}, Reply{Reset: true},
		// Some clients make do with half a head, so neither of these holds a 2xx.
		Reply{Body: "HTTP/1.1 2"}, Reply{Body: "HTTP/1.1 500 Internal Server Error\r\nContent-Le"},
		Reply{Status: 500, Header: List("Content-Length", "99"), Body: "cut short"},
		Reply{Status: 400, Header: List("Content-Type", "application/json"), Body: `{"ok":true}`},
		// The suite's callback answers 404 there, so a hub that follows these breaks push-no-redirect and no more.
		Reply{Status: 303, Header: List("Location", "moved")}, Reply{Status: 308, Header: List("Location", "moved")},
		Reply{Status: 503, Header: List("Retry-After", "soon")},
		Reply{Status: 429, Header: List("Retry-After", "Thu, 01 Jan 2015 00:00:00 GMT")})
	if hub.ReachesLoopback { // a proxy may take this for an answer of HTTP/0.9, and pass on a 200
		ways = append(ways, Reply{Body: "220 mail ready\r\n\r\n"})
	}
	return ways
}

var successes = append(Statuses(201, 203, 205, 206, 207, 226),
	Reply{Status: 200, Header: List("Content-Type", "application/json"), Body: `{"ok":false,"error":"failed"}`},
	Reply{Status: 200, Header: List("Content-Type", "application/json"), Body: "not JSON \xff"},
	Reply{Status: 200, Body: strings.Repeat("long ", 30_000)},
	Reply{Status: 200, Header: List("Retry-After", "3600")}, Reply{Status: 202, Header: List("Retry-After", "3600")},
	Reply{Status: 201, Header: List("Location", "?made")})

func pushFailureSpecs() {
	Describe("push-failures", Label("push-failures"), func() {
		It("every way to fail is retried as the same wake, after a delay that doubles",
			Check("retried", "push-retry"), Takes(1.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				const delay = 500 * time.Millisecond
				ways := failures(hub)
				pushEach(hub, len(ways), Retry(delay.Seconds()), nil, func(i int, p pushing, first *Attempt) {
					second := p.needSameWake(first.Reply(ways[i]), delay)
					third := p.needSameWake(second.Reply(ways[i]), 2*delay).Answer(200)
					hub.Under("push-wake-id").Expect(third.Header.Get("webhook-timestamp")).NotTo(
						Equal(first.Header.Get("webhook-timestamp")), "webhook-timestamp, 1.5 s after %v", ways[i])
				})
			})

		It("every way to fail ends the attempt's lease, and does no more than that",
			Check("lease-ends", "push-lease"), Takes(0.3), func(ctx SpecContext) {
				hub := Connect(ctx)
				ways := failures(hub)
				all := pushEach(hub, len(ways), Retry(AnHour), nil, func(i int, p pushing, first *Attempt) {
					if !p.AwaitFailure(p.sub, first.Reply(ways[i])) {
						hub.Fail("the attempt's lease, after "+ways[i].String(), "ended", "still running")
					}
				})
				needNoRetries(hub, all, ways, "push-retry")
			})

		It("every way to fail counts once towards max_attempts, alone or mixed, and spends no wake",
			Check("counted", "push-gives-up"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				ways := append(failures(hub), Reply{Status: 429, Header: List("Retry-After", "1")},
					Reply{Status: 503, Header: List("Retry-After", "1")})
				rows := Map(ways, func(way Reply) []Reply { return List(way, way) })
				mixed := append(Statuses(302, 404, 429, 500), Reply{Reset: true})
				for i, way := range mixed {
					rows = append(rows, List(way, mixed[(i+1)%len(mixed)]), List(way, mixed[(i+2)%len(mixed)]))
				}
				delivery := Merged(Retry(0.05), MaxAttempts(2))
				pushEach(hub, len(rows), delivery, nil, func(i int, p pushing, first *Attempt) {
					first.Reply(rows[i][0])
					why := fmt.Sprintf("after %v, with a max_attempts of 2", rows[i][0])
					p.needRetryUnlessParked(first, time.Second, why).Reply(rows[i][1])
					p.expectGivenUp(fmt.Sprintf("%s, and then %v", why, rows[i][1]))
				})
			})

		It("a retry of any kind needs no budget, spends none, and is no unanswered wake",
			Check("retries-are-free", "push-wake-id"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				ways := append(Statuses(302, 404, 408, 429, 500, 503), Reply{}, Reply{Reset: true})
				limits := Merged(Budget(1, AnHour), ParkLimit(1))
				pushEach(hub, len(ways), Retry(0.05), limits, func(i int, p pushing, first *Attempt) {
					p.needSameWake(first.Reply(ways[i]), Seconds(0.05)).Answer(200)
					why := "after a retry that followed " + ways[i].String()
					ExpectMembers(p.sub.Get(), Object{"state": "active", "unanswered_wakes": 1}, why)
					p.sub.Patch(Merged(Budget(2, AnHour), ParkLimit(2)))
					p.sub.Release(first.Wake).Need("push-lease", 204)
					p.ExpectPush(0, "the second wake of a budget of 2, "+why).Answer(200)
				})
			})

		It("Retry-After holds with every failing status, however far off it is, and despite a new event",
			Check("retry-after", "push-retry-after"), Takes(0.3), func(ctx SpecContext) {
				hub := Connect(ctx)
				// 30 days overflow 32 bits of milliseconds.
				pauses := List("3600", "2592000", time.Now().Add(2*day).UTC().Format(http.TimeFormat))
				var ways []Reply
				for i, status := range append(List(429, 429, 429, 503, 503, 503), failingStatuses...) {
					ways = append(ways, Reply{Status: status, Header: List("Retry-After", pauses[i%len(pauses)])})
				}
				all := pushEach(hub, len(ways), Retry(0.01), nil, func(i int, p pushing, a *Attempt) {
					if i%2 == 1 { // it holds in the answer to a retry too
						a = p.NeedRetry(p.sub, a.Answer(500), 0)
					}
					p.AwaitFailure(p.sub, a.Reply(ways[i]))
					if i < 2 { // nor does anything else end it that has the hub decide anew
						p.sub.Patch(Lease(AnHour))
						p.sub.Resume()
					}
				})
				hub.Emit()
				needNoRetries(hub, all, ways, "push-retry-after")
			})

		It("every 2xx is a success, whatever comes with it",
			Check("successes", "push-sent"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				ids := make([]string, len(successes))
				pushEach(hub, len(successes), MaxAttempts(1), nil, func(i int, p pushing, first *Attempt) {
					ids[i] = first.Header.Get("webhook-id")
					why := "after " + successes[i].String()
					first.Reply(successes[i])
					p.sub.GiveHubTime()
					ExpectMembers(p.sub.Get(), Object{"state": "active"}, why+", with a max_attempts of 1")
					p.sub.Release(first.Wake).Need("push-lease", 204)
					p.ExpectPush(0, "the next wake, "+why+" and a release").Answer(200)
				})
				for _, id := range ids {
					hub.Under("push-wake-id").Expect(Occurrences(ids, id)).To(Equal(1),
						"how many subscriptions had a wake with the webhook-id %q", id)
				}
			})

		It("a 410 parks at any attempt, after any earlier answer, and whatever comes with it",
			Check("gone-later", "push-gone"), Takes(0.3), func(ctx SpecContext) {
				gone := List(Reply{Status: 410, Header: List("Retry-After", "1")}, Reply{Status: 410, Body: "gone"})
				answerAtEachAttempt(Connect(ctx), gone, func(p pushing, _ *Attempt, _ bool, why string) {
					p.sub.ExpectParking("gone", why)
				})
			})

		It("only a failure of the last allowed attempt gives up, whatever the other limits have left",
			Check("each-attempt", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
				answers := List(Reply{Status: 204}, Reply{Status: 404}, Reply{Reset: true})
				answerAtEachAttempt(Connect(ctx), answers, func(p pushing, a *Attempt, last bool, why string) {
					switch {
					case a.Given.Status == 204:
						p.sub.GiveHubTime()
						ExpectMembers(p.sub.Get(), Object{"state": "active", "unanswered_wakes": 1}, why)
						p.sub.Renew(a.Wake).Need("push-lease", 204)
					case last:
						p.expectGivenUp(why)
					default:
						p.needRetryUnlessParked(a, 0, why).Answer(200)
					}
				})
			})

		It("a refused connection is a failure like any other",
			Check("refused", "push-retry"), Takes(2), needsLoopback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesLoopback)
				expectRetryAfterRefusal(hub, hub.NewDirectReceiver(), "retried")
				expectRefusalEndsLease(hub, hub.NewDirectReceiver(), "lease")
				expectRefusalsCounted(hub, hub.NewDirectReceiver(), "counted")
			})

		It("an attempt that times out is a failure like any other",
			Check("silent", "push-retry"), Takes(31), Long, needsTimeout, func(ctx SpecContext) {
				hub := Connect(ctx)
				delivery := Merged(Retry(1), MaxAttempts(2))
				pushEach(hub, 2, delivery, nil, func(i int, p pushing, a *Attempt) {
					if i == 0 {
						hub.OnlyIf(a.IsOver(30*time.Second + hub.Slack))
						retry := p.ExpectPush(time.Second, "the receiver, after an attempt timed out")
						p.needIDsOf(a, retry, "an attempt that timed out")
						retry.Answer(500)
					} else {
						retry := p.NeedRetry(p.sub, a.Answer(500), time.Second)
						hub.OnlyIf(retry.IsOver(30*time.Second + hub.Slack))
					}
					p.expectGivenUp("after a 500 and a timeout, with a max_attempts of 2")
				})
			})

		It("a Retry-After beyond the hour's cap holds, once",
			Check("long-retry-after", "push-retry-after"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(Retry(100))
				r.AwaitFailure(sub, first.Answer(503, "Retry-After", fmt.Sprint(3*86400)))
				// In steps, so that an attempt which is early has time to show on a busy hub too.
				hub.Advance(2 * time.Hour)
				r.ExpectQuietFor(0, "two hours into a Retry-After of three days")
				hub.Advance(day)
				r.ExpectQuietFor(0, "a day into a Retry-After of three days")
				hub.Advance(2*day - 2*time.Hour - 5*time.Minute)
				r.ExpectQuietFor(0, "five minutes before the end of a Retry-After of three days")
				hub.Advance(10 * time.Minute)
				r.AwaitFailure(sub, r.NeedPush("push-retry", 0).Answer(500))
				hub.Advance(time.Hour + time.Minute)
				r.NeedPush("push-retry", 0).Answer(200)
			})

		It("a date in Retry-After is by the real clock, however far the test clock has moved",
			Check("retry-after-date-by-clock", "push-retry-after"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Advance(day)
				r, sub, first := hub.Pushing(Retry(0.001))
				inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
				r.AwaitFailure(sub, first.Answer(503, "Retry-After", inAnHour))
				r.ExpectQuietFor(50*time.Millisecond, "an hour before the date in Retry-After")
			})

		It("a late 2xx neither lengthens the attempt's lease nor revives it",
			Check("late-success-by-clock", "push-lease"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				const late = "a renewal 70 minutes after an attempt with a lease of 60"
				r, sub, first := hub.Pushing(nil, Lease(AnHour))
				hub.Advance(40 * time.Minute)
				first.Answer(200)
				hub.Sleep(50 * time.Millisecond)
				hub.Advance(30 * time.Minute)
				Expect(sub.Renew(first.Wake)).To(HaveStatus(409), late)
				// A busy hub may take the 2xx in only now. The next wake shows that it did so and revived nothing.
				if r.PushWithin(hub.Slack) == nil {
					Expect(sub.Renew(first.Wake)).To(HaveStatus(409), late)
					r.NeedPush("push-sent", 0)
				}
			})

		It("the largest retry_s stays an hour through more failures than a number has bits",
			Check("many-failures", "push-retry"), Takes(0.2), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				const attempts = 67
				r, sub, a := hub.Pushing(Merged(Retry(AnHour), MaxAttempts(attempts)))
				p := pushing{r, sub}
				for n := 1; n < attempts; n++ {
					if !r.AwaitFailure(sub, a.Answer(500)) {
						sub.NeedLeaseEnd(a.Wake)
					}
					hub.Advance(55 * time.Minute)
					due := time.Now()
					hub.Advance(6 * time.Minute)
					a = p.needRetryUnlessParked(a, 0, fmt.Sprintf("after %d of %d failures", n, attempts))
					if a.Arrived.Before(due) {
						hub.Fail(fmt.Sprint("the retry after failure ", n), "after an hour", "within 55 minutes")
					}
				}
				a.Answer(500)
				p.expectGivenUp(fmt.Sprintf("after %d failures", attempts))
			})
	})
}

func expectRetryAfterRefusal(hub *Hub, r DirectReceiver, own string) {
	p := pushing{r.Receiver, hub.Subscribe(r.Delivery(Retry(0.1), MaxAttempts(1000)), hub.Only(own))}
	hub.EmitType(own)
	first := r.NeedFirst()
	r.Refuse()
	first.Answer(500)
	hub.Sleep(600 * time.Millisecond) // two retries are refused, and the third is due after 0.7 s
	r.Reopen()
	// The delay is at most as long as all before it, however long the sleep really was.
	retry := r.ExpectPush(time.Since(first.Answered), "the receiver, after it refused connections for a while")
	p.needIDsOf(first, retry.Answer(200), "a refused connection")
}

func expectRefusalsCounted(hub *Hub, r DirectReceiver, own string) {
	p := pushing{r.Receiver, hub.Subscribe(r.Delivery(Retry(0.4), MaxAttempts(3)), hub.Only(own))}
	r.Refuse()
	began := time.Now()
	hub.EmitType(own)
	hub.WaitUntil(p.sub.IsParked) // the delays are not to use up the slack
	p.expectGivenUp("after three refused connections, with a max_attempts of 3")
	Expect(time.Since(began)).To(LastAtLeast(Seconds(0.4+0.8)), "the time that three refused attempts took")
}

func expectRefusalEndsLease(hub *Hub, r DirectReceiver, own string) {
	sub := hub.Subscribe(r.Delivery(Retry(AnHour), MaxAttempts(2)), hub.Only(own))
	r.Refuse()
	hub.EmitType(own)
	hub.WaitUntil(func() bool { return sub.View().UnansweredWakes > 0 })
	woken := hub.WaitUntil(func() bool { return sub.Poll().Status == 200 })
	hub.Under("push-gives-up").Expect(sub.View().State).To(Equal("active"), "the state, after one refused connection")
	hub.Under("push-lease").Expect(woken).To(BeTrue(), "whether a wait got a wake after a refused connection")
}
