package target

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// pusher is the scripted hub's side of push.
type pusher struct {
	receiverAddress, secret string
}

// push is one attempt to deliver a ping.
type push struct {
	ping      ping
	id, body  string
	timestamp time.Time
	signature string
}

// delivery is a request to the receiver. Its exchange is set once it has been answered or has failed.
type delivery struct{ exchange *check.Exchange }

func (d *delivery) done() bool { return d.exchange != nil }

func (d *delivery) succeeded() bool { return d.exchange.Status/100 == 2 }

func (d *delivery) String() string {
	if d.exchange.Status == 0 {
		return "no answer: " + d.exchange.Err
	}
	return fmt.Sprintf("%d with the body %s", d.exchange.Status, show(string(d.exchange.ResponseBody)))
}

func newSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	// These bytes make a + and a / in the base64, and are no UTF-8.
	copy(key, []byte{0xfb, 0xff, 0xfe, 0x00})
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// preparePushes returns the variables that only a receiver is given.
func (s *scene) preparePushes() []string {
	s.receiverAddress, s.secret = s.reservePort(), newSecret()
	s.Secret(s.secret)
	s.Secret(strings.TrimPrefix(s.secret, "whsec_"))
	return []string{"WAKE_LISTEN=" + s.receiverAddress, "WAKE_SECRET=" + s.secret}
}

func (s *scene) awaitListening() {
	listening, givenUp := false, make(chan struct{})
	defer close(givenUp)
	go func() {
		for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
			if conn, err := net.DialTimeout("tcp", s.receiverAddress, s.Slack); err == nil {
				conn.Close()
				s.update(func() { listening = true })
				return
			}
			select {
			case <-givenUp:
				return
			case <-time.After(pause):
			}
		}
	}()
	s.expect("runs", "a server at WAKE_LISTEN", func() bool { return listening })
}

// newPush records a wake and returns its push, well signed.
func (s *scene) newPush() push {
	var p push
	s.update(func() { p.ping = s.hub.newPing() })
	p.id, p.body, p.timestamp = "msg_"+rand.Text(), jsonAnswer(0, p.ping).body, time.Now()
	return s.signed(p, s.secret)
}

func (s *scene) signed(p push, secret string) push {
	signer, err := standardwebhooks.NewWebhook(secret)
	if err == nil {
		p.signature, err = signer.Sign(p.id, p.timestamp, []byte(p.body))
	}
	if err != nil {
		s.Inconclusive("sign a push: %v", err)
	}
	return p
}

// send delivers a push. It does not wait, so a receiver that answers late fails only the check of that.
func (s *scene) send(p push) *delivery {
	header := http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {p.id}, "Webhook-Timestamp": {strconv.FormatInt(p.timestamp.Unix(), 10)}}
	if p.signature != "" {
		header.Set("Webhook-Signature", p.signature)
	}
	return s.call(http.MethodPost, "", header, p.body)
}

func (s *scene) call(method, query string, header http.Header, body string) *delivery {
	d := &delivery{}
	exchange := &check.Exchange{Method: method, URL: "http://" + s.receiverAddress + "/wake" + query, RequestHeader: header, RequestBody: []byte(body), Sent: time.Now()}
	req, err := http.NewRequestWithContext(s.Context(), method, exchange.URL, strings.NewReader(body))
	if err != nil {
		s.Inconclusive("make a request: %v", err)
	}
	req.Header = header.Clone()
	go func() {
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		if err == nil {
			exchange.Status, exchange.ResponseHeader = resp.StatusCode, resp.Header
			exchange.ResponseBody, err = io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes))
			resp.Body.Close()
		}
		if exchange.Answered = time.Now(); err != nil {
			exchange.Err = err.Error()
		}
		s.Record(exchange)
		s.update(func() { d.exchange = exchange })
	}()
	return d
}
