package target

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

// The timestamps of the checks keep half a minute from the limit of five, which a slow machine cannot use up.
const (
	justFresh = 4*time.Minute + 30*time.Second
	justStale = 5*time.Minute + 30*time.Second
)

func signatures() {
	Describe("signatures", Label("signatures"), func() {
		It("a push with no good signature starts nothing",
			Check("receiver-bad-signature", "receiver-signature"), Takes(2), func(ctx SpecContext) {
				expectNoRunFor(ctx, []variant{
					{"with no signature", func(p *rig.Push) { p.Signature = "" }},
					{"with an empty signature", func(p *rig.Push) { p.Signature = "v1," }},
					{"signed with another secret", func(p *rig.Push) { p.Signature = p.SignatureBy(rig.NewSecret()) }},
					{"with only the start of its signature", func(p *rig.Push) {
						p.Signature = p.Signature[:len("v1,")+12]
					}},
					{"whose body was changed after signing", func(p *rig.Push) {
						p.Body = strings.Replace(p.Body, `"pending":1`, `"pending":2`, 1)
					}},
					{"whose webhook-id was changed after signing", func(p *rig.Push) { p.ID += "x" }},
					{"whose timestamp was changed after signing", func(p *rig.Push) {
						p.Timestamp = p.Timestamp.Add(time.Second)
					}},
				})
			})

		It("a push that goes on after what was signed starts nothing",
			Check("receiver-unsigned-tail", "receiver-signature"), Takes(2), func(ctx SpecContext) {
				expectNoRunFor(ctx, withUnsignedTails())
			})

		It("it checks the signature over the body as it was sent",
			Check("receiver-raw-body", "receiver-raw-body"), func(ctx SpecContext) {
				respace := strings.NewReplacer(`,"`, " ,\r\n\t\"", `":`, `" :  `, "/", `\/`)
				expectRunFor(ctx, variant{"with odd white space and escapes", func(p *rig.Push) {
					p.Body = " " + respace.Replace(p.Body) + "\n\n"
					p.Sign()
				}})
			})

		It("one good signature among several is enough",
			Check("receiver-several-signatures", "receiver-raw-body"), func(ctx SpecContext) {
				otherScheme := "v1a," + base64.StdEncoding.EncodeToString(make([]byte, 64))
				expectRunFor(ctx, variant{"with a good signature among others", func(p *rig.Push) {
					first, last := p.SignatureBy(rig.NewSecret()), p.SignatureBy(rig.NewSecret())
					p.Signature = strings.Join([]string{first, otherScheme, p.Signature, last}, " ")
				}})
			})

		It("a timestamp more than 5 minutes old or ahead starts nothing",
			Check("receiver-stale-timestamp", "receiver-timestamp"), Takes(2), func(ctx SpecContext) {
				expectNoRunFor(ctx, skewedBy(justStale))
			})

		It("a timestamp within 5 minutes, either way, is accepted",
			Check("receiver-skewed-timestamp", "receiver-timestamp"), func(ctx SpecContext) {
				expectRunFor(ctx, skewedBy(justFresh)...)
			})
	})
}

// variant is a change to a well-signed push.
type variant struct {
	how    string
	change func(*rig.Push)
}

// skewedBy signs one push that far in the past, and one that far in the future.
func skewedBy(skew time.Duration) []variant {
	signAt := func(offset time.Duration) func(*rig.Push) {
		return func(p *rig.Push) {
			p.Timestamp = time.Now().Add(offset)
			p.Sign()
		}
	}
	return []variant{
		{fmt.Sprintf("signed %v ago", skew), signAt(-skew)},
		{fmt.Sprintf("signed for %v from now", skew), signAt(skew)},
	}
}

// withUnsignedTails adds a byte to bodies of the sizes at which a receiver might stop reading.
func withUnsignedTails() []variant {
	variants := []variant{{"with a line feed added after signing", func(p *rig.Push) { p.Body += "\n" }}}
	for kib := 4; kib <= 1024; kib *= 2 {
		how := fmt.Sprintf("of which only the first %d KiB were signed", kib)
		variants = append(variants, variant{how, func(p *rig.Push) {
			p.Body += strings.Repeat(" ", kib<<10-len(p.Body))
			p.Sign()
			p.Body += "\n"
		}})
	}
	return variants
}

// expectNoRunFor sends each bad push to a new receiver, between two good ones that show it to be working.
func expectNoRunFor(ctx SpecContext, variants []variant) {
	receiver, hub := rig.Start(ctx, "receiver")
	receiver.HandleEvent("runs")
	hub.Emit(1)
	sent := map[string]variant{}
	for _, v := range variants {
		push := receiver.Pusher.NewPush()
		v.change(push)
		sent[push.Wake] = v
		delivery := push.Send()
		receiver.Require(receiver.Rule(), "an answer to a push "+v.how,
			func() bool { return delivery.Done() || receiver.HasNewRun() })
	}
	expectNoBadPing := func(run *rig.Run) {
		for wake, v := range sent {
			Expect(run.Getenv("WAKE_PING")).To(rig.Worded(Not(ContainSubstring(`"`+wake+`"`)), "no run", run.String()),
				"a push %s started the agent", v.how)
		}
	}
	if receiver.WaitUpTo(receiver.QuietTime(), receiver.HasBegunRun) {
		run := receiver.NextRun("runs")
		expectNoBadPing(run)
		receiver.Fail("a push that has to be refused started the agent", "no run", run.String())
	}
	receiver.Wake()
	// A run that was slow to start shows up here.
	run := receiver.NextRun(receiver.Rule())
	expectNoBadPing(run)
	if receiver.IsHosted() {
		// Only the lease tells which push a hosted run was for.
		run.AckAndExit()
		for wake, v := range sent {
			Expect(hub.LeaseCalls(rig.RouteRelease, wake)).To(rig.BeNoRequests("no run", (*rig.Request).String),
				"a push %s started the agent", v.how)
		}
	}
}

// expectRunFor sends a new receiver a plain push, and then each of the variants, which are good too.
func expectRunFor(ctx SpecContext, variants ...variant) {
	receiver, hub := rig.Start(ctx, "receiver")
	receiver.HandleEvent("runs")
	for _, v := range variants {
		hub.Emit(1)
		push := receiver.Pusher.NewPush()
		v.change(push)
		delivery := push.Send()
		// A refusal says at once what the deadline would. The quiet time is for one that refuses and runs all the same.
		ranOrRefused := func() bool { return receiver.HasNewRun() || delivery.Done() && delivery.Status/100 == 4 }
		if receiver.WaitUpTo(receiver.Deadline(), ranOrRefused) {
			ran := receiver.WaitUpTo(receiver.QuietTime(), receiver.HasBegunRun)
			if !ran {
				receiver.Blame(delivery.Exchange)
			}
			Expect(ran).To(rig.Worded(BeTrue(), "a run", delivery.String()), "it refused a good push %s", v.how)
		}
		receiver.BegunRun(receiver.Rule()).AckAndExit()
	}
}
