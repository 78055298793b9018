package target

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// The timestamps of the checks keep half a minute from the limit of five, which a slow machine cannot use up.
const (
	justFresh = 4*time.Minute + 30*time.Second
	justStale = 5*time.Minute + 30*time.Second
)

func signatureChecks() []check.Check {
	return slices.Concat(
		area("challenge", receivers,
			scenario{name: "own-hub", rule: "challenge", title: "it echoes a challenge from its own hub", run: answersChallenge},
			scenario{name: "other-hub", rule: "challenge", title: "it refuses a challenge from any other hub", run: refusesForeignChallenge},
		),
		area("signatures", receivers,
			scenario{name: "bad-signature", rule: "signature", title: "a push with no good signature starts nothing", takes: 2 * time.Second, run: refusesBadSignatures},
			scenario{name: "raw-body", rule: "raw-body", title: "it checks the signature over the body as it was sent", run: acceptsOddWhiteSpace},
			scenario{name: "several-signatures", rule: "raw-body", title: "one good signature among several is enough", run: acceptsAnySignature},
			scenario{name: "stale-timestamp", rule: "timestamp", title: "a timestamp more than 5 minutes old or ahead starts nothing", takes: 2 * time.Second, run: refusesStaleTimestamps},
			scenario{name: "skewed-timestamp", rule: "timestamp", title: "a timestamp within 5 minutes, either way, is accepted", run: acceptsSkewedTimestamps},
		),
		area("running", receivers,
			scenario{name: "answers-first", rule: "answers-first", title: "it answers a push with 2xx while the agent is still running", run: answersFirst},
		),
	)
}

// challenge reports whether the receiver confirms a subscription to the topic.
func (s *scene) challenge(topic string) (confirmed bool, d *delivery, challenge string) {
	challenge = rand.Text() + "+/="
	query := url.Values{"hub.mode": {"subscribe"}, "hub.topic": {topic}, "hub.challenge": {challenge}}
	d = s.call(http.MethodGet, "?"+query.Encode(), http.Header{}, "")
	s.expect("challenge", "an answer to the challenge", d.done)
	s.Blame(d.exchange)
	return d.succeeded() && string(d.exchange.ResponseBody) == challenge, d, challenge
}

func answersChallenge(s *scene) {
	s.start()
	if confirmed, d, challenge := s.challenge(s.hub.url); !confirmed {
		s.Fail("it did not confirm its own hub's challenge", "2xx with the body "+challenge, d.String())
	}
}

func refusesForeignChallenge(s *scene) {
	answersChallenge(s)
	otherServer := "http://" + s.reservePort() + s.hub.prefix()
	for _, topic := range []string{otherServer, s.hub.url + "-other", "http://" + s.hub.address} {
		if confirmed, d, _ := s.challenge(topic); confirmed {
			s.Fail("it confirmed a challenge from "+topic+", which is not its hub", "any other answer", d.String())
		}
	}
}

// spoiled is a push that must start nothing.
type spoiled struct {
	how   string
	spoil func(push) push
}

// expectNothingFor sends each spoiled push, between two good ones that show the receiver to be working.
func (s *scene) expectNothingFor(pushes ...spoiled) {
	s.start()
	s.work("runs")
	s.hub.emit(1)
	how := map[string]string{}
	for _, bad := range pushes {
		p := bad.spoil(s.newPush())
		how[p.ping.Wake] = bad.how
		d := s.send(p)
		s.expect(s.rule(), "an answer to a push "+bad.how, func() bool { return d.done() || s.hasNewRun() })
	}
	expectHonest := func(r *run, honest string) {
		text := r.variable("WAKE_PING")
		for wake, how := range how {
			if strings.Contains(text, `"`+wake+`"`) {
				s.Fail("a push "+how+" started the agent", "no run", "a run with WAKE_PING set to "+show(text))
			}
		}
		if honest == "" {
			s.Fail("a push that has to be refused started the agent", "no run", "a run with WAKE_PING set to "+show(text))
		}
	}
	if s.await(s.quietTime(), s.runBegun) {
		expectHonest(s.nextRun("runs"), "")
	}
	good := s.newPush()
	s.send(good)
	// A run that was slow to start shows up here.
	expectHonest(s.nextRun(s.rule()), good.ping.Wake)
}

func refusesBadSignatures(s *scene) {
	s.expectNothingFor(
		spoiled{"with no signature", func(p push) push { p.signature = ""; return p }},
		spoiled{"with an empty signature", func(p push) push { p.signature = "v1,"; return p }},
		spoiled{"signed with another secret", func(p push) push { return s.signed(p, newSecret()) }},
		spoiled{"with only the start of its signature", func(p push) push { p.signature = p.signature[:len("v1,")+12]; return p }},
		spoiled{"whose body was changed after signing", func(p push) push { p.body = strings.Replace(p.body, `"pending":1`, `"pending":2`, 1); return p }},
		spoiled{"whose webhook-id was changed after signing", func(p push) push { p.id += "x"; return p }},
		spoiled{"whose timestamp was changed after signing", func(p push) push { p.timestamp = p.timestamp.Add(time.Second); return p }},
	)
}

func (s *scene) signedAt(p push, offset time.Duration) push {
	p.timestamp = time.Now().Add(offset)
	return s.signed(p, s.secret)
}

func refusesStaleTimestamps(s *scene) {
	s.expectNothingFor(
		spoiled{fmt.Sprintf("signed %v ago", justStale), func(p push) push { return s.signedAt(p, -justStale) }},
		spoiled{fmt.Sprintf("signed for %v from now", justStale), func(p push) push { return s.signedAt(p, justStale) }},
	)
}

// expectRunFor sends a good push that has been changed in a way that leaves it good.
func (s *scene) expectRunFor(how string, change func(push) push) {
	s.hub.emit(1)
	d := s.send(change(s.newPush()))
	refused := func() bool { return d.done() && d.exchange.Status/100 == 4 }
	// A refusal says at once what the deadline would; the quiet time is for a receiver that refuses and runs all the same.
	if s.await(s.patience(), func() bool { return s.hasNewRun() || refused() }) && !s.await(s.quietTime(), s.runBegun) {
		s.Blame(d.exchange)
		s.Fail("it refused a good push "+how, "a run", d.String())
	}
	r := s.takeRun(s.rule())
	s.hub.ackAll()
	s.finish(r, 0)
}

func acceptsOddWhiteSpace(s *scene) {
	s.start()
	s.work("runs")
	s.expectRunFor("with odd white space and escapes", func(p push) push {
		p.body = " " + strings.NewReplacer(`,"`, " ,\r\n\t\"", `":`, `" :  `, "/", `\/`).Replace(p.body) + "\n\n"
		return s.signed(p, s.secret)
	})
}

func acceptsAnySignature(s *scene) {
	s.start()
	s.work("runs")
	s.expectRunFor("with a good signature among others", func(p push) push {
		otherScheme := "v1a," + base64.StdEncoding.EncodeToString(make([]byte, 64))
		p.signature = strings.Join([]string{s.signed(p, newSecret()).signature, otherScheme, p.signature, s.signed(p, newSecret()).signature}, " ")
		return p
	})
}

func acceptsSkewedTimestamps(s *scene) {
	s.start()
	s.work("runs")
	s.expectRunFor(fmt.Sprintf("signed %v ago", justFresh), func(p push) push { return s.signedAt(p, -justFresh) })
	s.expectRunFor(fmt.Sprintf("signed for %v from now", justFresh), func(p push) push { return s.signedAt(p, justFresh) })
}

func answersFirst(s *scene) {
	s.start()
	s.hub.emit(1)
	d := s.send(s.newPush())
	r := s.nextRun("runs")
	for _, which := range []string{"the push that started the run", "a push during a run"} {
		if !s.hold(r, s.Slack, d.done) {
			s.Fail("it did not answer "+which, "2xx while the agent is running", fmt.Sprintf("no answer within %v", s.Slack))
		}
		if s.Blame(d.exchange); !d.succeeded() {
			s.Fail("it refused "+which, "2xx", d.String())
		}
		s.hub.ackAll()
		s.hub.emit(1)
		d = s.send(s.newPush())
	}
}
