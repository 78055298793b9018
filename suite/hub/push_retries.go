package hub

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func pushRetrySpecs() {
	It("a failure is retried after retry_s, which doubles",
		Check("retry", "push-retry"), Takes(2.1), func(ctx SpecContext) {
			hub := Connect(ctx)
			delay := 300 * time.Millisecond
			r, sub, a := hub.Pushing(Retry(delay.Seconds()))
			for _, status := range []int{500, 404, 429} {
				// Neither a shorter Retry-After nor a new event cuts the backoff short.
				failed := a.Answer(status, "Retry-After", "0")
				hub.Emit()
				a = r.NeedRetry(sub, failed, delay)
				Expect(a.Arrived.Sub(failed.Answered)).To(LastAtLeast(delay), "the delay after a %d", status)
				delay *= 2
			}
			a.Answer(200)
		})

	It("an attempt whose connection breaks is retried",
		Check("broken-connection", "push-retry"), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, first := hub.Pushing(Retry(0.05))
			r.NeedRetry(sub, first.Answer(HangUp), Seconds(0.05)).Answer(200)
		})

	// Unlike a span of real time, this cannot be stretched to look long enough by a busy machine.
	It("the second delay is twice retry_s, by the hub's clock",
		Check("retry-doubles-by-clock", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, first := hub.Pushing(Retry(1000))
			// A shorter Retry-After neither replaces the delay, adds to it, nor keeps it from doubling.
			sub.NeedLeaseEnd(first.Answer(503, "Retry-After", "900").Wake)
			hub.Advance(1100 * time.Second)
			second := r.ExpectPush(0, "the receiver, 1100 s after the first failure")
			sub.NeedLeaseEnd(second.Answer(429, "Retry-After", "100").Wake)
			hub.Advance(1500 * time.Second)
			r.ExpectQuietFor(0, "1500 s after the second failure, with a retry_s of 1000")
			hub.Advance(600 * time.Second)
			third := r.ExpectPush(0, "the receiver, 2100 s after the second failure").Answer(200)

			// The retry has a lease of its own, and its success starts the delays afresh.
			sub.Release(third.Wake).Need("push-lease", 204)
			sub.NeedLeaseEnd(r.NeedPush("push-lease", 0).Answer(500).Wake)
			hub.Advance(1100 * time.Second)
			r.ExpectPush(0, "the receiver, 1100 s after the first failure since a success").Answer(200)
		})

	It("the delay stops doubling at an hour",
		Check("retry-cap", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, a := hub.Pushing(Retry(3000))
			for range 2 {
				sub.NeedLeaseEnd(a.Answer(500).Wake)
				hub.Advance(time.Hour + time.Minute)
				a = r.ExpectPush(0, "the receiver, just over an hour after a failure")
			}
			a.Answer(200)
		})

	It("a retry waits for a Retry-After in seconds",
		Check("retry-after", "push-retry-after"), Takes(2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, first := hub.Pushing(Retry(0.05))
			retry := r.NeedRetry(sub, first.Answer(429, "Retry-After", "2"), 2*time.Second).Answer(200)
			delay := retry.Arrived.Sub(first.Answered)
			Expect(delay).To(LastAtLeast(2*time.Second), "the time from Retry-After: 2 to the retry")
			expectHourOfPatience(hub, "3600")
		})

	It("a retry waits for a Retry-After that is a date",
		Check("retry-after-date", "push-retry-after"), Takes(4), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, first := hub.Pushing(Retry(0.05))
			// The date is by the hub's clock. Its Date header is in whole seconds and may be a second stale.
			asked := sub.Get()
			now, err := http.ParseTime(asked.ResponseHeader.Get("Date"))
			if err != nil {
				now = asked.Sent.Truncate(time.Second)
			}
			dateIn := func(d time.Duration) string { return now.Add(d).UTC().Format(http.TimeFormat) }
			first.Answer(503, "Retry-After", dateIn(4*time.Second), "Date", dateIn(0))
			delay := r.NeedRetry(sub, first, 4*time.Second).Answer(200).Arrived.Sub(asked.Began)
			Expect(delay).To(LastAtLeast(2*time.Second), "the time until the retry, for a date 4 s ahead")
			expectHourOfPatience(hub, dateIn(time.Hour))
		})

	It("retries stop once nothing is pending",
		Check("retries-stop", "push-retry-stops"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			failed := make([]*Attempt, len(waysPastAnEvent))
			all := pushEach(hub, len(failed), Retry(0.1), nil, func(i int, p pushing, a *Attempt) {
				for _, e := range p.sub.Read() {
					waysPastAnEvent[i](p.sub, e)
				}
				failed[i] = a.Answer(500)
			})
			all[0].ExpectQuiet("after a failure, with everything acked")
			Expect(len(all[1].Attempts)).To(Equal(0), "the retries after a failure, with everything skipped")
			hub.Emit()
			for i, p := range all {
				p.expectNewWake(failed[i])
			}
		})

	It("a retry that is already scheduled is dropped once nothing is pending",
		Check("scheduled-retry-stops", "push-retry-stops"), Takes(2.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.WithRoom(time.Second, func(backoff time.Duration) bool {
				r, sub, failed := hub.Pushing(Retry(min(backoff.Seconds(), AnHour)))
				failed.Answer(500)
				sub.GiveHubTime()
				sub.CatchUp()
				if time.Since(failed.Answered) >= backoff-ClockGrain {
					hub.Delete(sub.Path)
					return false
				}
				untilRetry := time.Until(failed.Answered.Add(backoff))
				r.ExpectQuietFor(untilRetry+QuietSpan, "after everything was acked during the backoff")
				hub.Emit()
				pushing{r, sub}.expectNewWake(failed)
				return true
			})
		})

	It("max_attempts failures in a row park the subscription, and resume starts afresh",
		Check("gives-up", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(Retry(0.05), MaxAttempts(3)))
			e := hub.Emit()
			for _, when := range []string{"at first", "after resume"} {
				for n := 1; n <= 3; n++ {
					r.ExpectPush(Seconds(0.2), fmt.Sprintf("attempt %d of 3, %s", n, when)).Answer(500)
				}
				sub.ExpectParking("delivery_failed", "after three failures")
				Expect(len(r.Attempts)).To(Equal(0), "the number of attempts beyond max_attempts")
				sub.ExpectPending("while it is parked", e)
				sub.NeedResume()
			}
		})

	It("every way to unpark clears the failures, whatever had parked it",
		Check("unparking-clears-failures", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			unparkings := append(List(func(sub *Subscription, _ Event) { sub.NeedResume() }), waysPastAnEvent...)
			lastAnswers := List(500, 410)
			hub.Together(len(unparkings)*len(lastAnswers), func(i int) {
				own, r := fmt.Sprint(i), hub.NewReceiver()
				p := pushing{r, hub.Subscribe(r.Delivery(Retry(0.05), MaxAttempts(2)), hub.Only(own))}
				oldest := hub.EmitType(own)
				hub.EmitType(own)
				p.sub.Read()
				p.NeedRetry(p.sub, p.NeedFirst().Answer(500), 0).Answer(lastAnswers[i/len(unparkings)])
				if !hub.WaitUntil(p.sub.IsParked) {
					return // other checks report that
				}
				unparkings[i%len(unparkings)](p.sub, oldest)
				failed := p.NeedPush("push-limits", 0).Answer(500)
				p.needRetryUnlessParked(failed, 0, "after one of two allowed failures since it was unparked").Answer(200)
			})
		})

	It("only failures in a row count",
		Check("success-clears-failures", "push-gives-up"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, a := hub.Pushing(Merged(Retry(0.05), MaxAttempts(2)))
			for range 3 {
				a.Answer(500)
				success := r.ExpectPush(Seconds(0.1), "the retry after one of two allowed failures").Answer(200)
				sub.GiveHubTime()
				sub.Release(success.Wake).Need("push-lease", 204)
				a = r.ExpectPush(0, "the next wake, after a success")
			}

			// A receiver may do all the work before it answers.
			late := r.NeedRetry(sub, a.Answer(500), Seconds(0.05))
			sub.CatchUp()
			if late.IsOver(100 * time.Millisecond) {
				return // the hub has hung up, as it may, and so has seen no success
			}
			late.Answer(200)
			sub.GiveHubTime()
			hub.Emit()
			failed := r.NeedPush("push-sent", 0).Answer(500)
			why := "after one of two allowed failures since a success that followed the final ack"
			pushing{r, sub}.needRetryUnlessParked(failed, 0, why).Answer(200)
		})

	It("a 410 parks the subscription at once", Check("gone", "push-gone"), Takes(1.2), func(ctx SpecContext) {
		hub := Connect(ctx)
		r := hub.NewReceiver()
		sub := hub.Subscribe(r.Delivery(Retry(0.05)))
		e := hub.Emit()
		r.NeedFirst().Answer(410)
		r.ExpectQuiet("after it answered 410")
		sub.ExpectParking("gone", "after a 410")
		sub.ExpectPending("while it is parked", e)
	})

	It("redirects are never followed", Check("no-redirect", "push-no-redirect"), Takes(0.5), func(ctx SpecContext) {
		hub := Connect(ctx)
		r, elsewhere := hub.NewReceiver(), hub.NewReceiver()
		misled := func() int { return len(elsewhere.Challenges()) + len(elsewhere.Attempts) }
		statuses := []int{302, 307, 301, 308, 303}
		sub := hub.SubscribeAndEmit(r.Delivery(Retry(0.02)))
		a := r.NeedFirst()
		for _, status := range statuses {
			a.Answer(status, "Location", elsewhere.URL)
			hub.WaitUntil(func() bool { return len(r.Attempts)+misled() > 0 })
			Expect(misled()).To(Equal(0), "the requests to the URL that the %d to an attempt named", status)
			a = r.NeedRetry(sub, a, 0)
		}
		a.Answer(200)

		for _, status := range statuses {
			r.OnChallenge(func(w http.ResponseWriter, challenge string) {
				w.Header().Set("Location", elsewhere.URL+"?hub.challenge="+url.QueryEscape(challenge))
				w.WriteHeader(status)
			})
			hub.TrySubscribe(r.Delivery())
			sub.TryPatch(r.Delivery())
			Expect(misled()).To(Equal(0), "the requests to the URL that the %d to a challenge named", status)
		}
	})
}

// expectHourOfPatience asks for a pause that, unlike one of seconds, no delay of a busy machine can be taken for.
func expectHourOfPatience(hub *Hub, retryAfter string) {
	r := hub.NewReceiver()
	sub := hub.Subscribe(r.Delivery(Retry(0.01)), hub.Only("patient"))
	hub.EmitType("patient")
	failed := r.NeedFirst().Answer(503, "Retry-After", retryAfter)
	r.AwaitFailure(sub, failed)
	r.ExpectQuietFor(200*time.Millisecond, "in the hour after it answered with Retry-After: "+retryAfter)
}
