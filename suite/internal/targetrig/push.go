package targetrig

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Pusher is the scripted hub's side of push.
type Pusher struct {
	// Secret is the receiver's WAKE_SECRET.
	Secret string
	rig    *rig
	// url is where pushes go. A receiver that the rig starts serves it at address.
	url, address string
}

func newPusher(r *rig) *Pusher {
	if r.hosted != nil {
		return &Pusher{Secret: r.Hosted.Secret, rig: r, url: r.Hosted.URL}
	}
	p := &Pusher{Secret: NewSecret(), rig: r, address: r.reservePort()}
	p.url = "http://" + p.address + "/wake"
	r.Secret(p.Secret)
	r.Secret(strings.TrimPrefix(p.Secret, "whsec_"))
	return p
}

// NewSecret makes a secret that trips up a careless decoder.
func NewSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	// These bytes make a + and a / in the base64, and are no UTF-8.
	copy(key, []byte{0xfb, 0xff, 0xfe, 0x00})
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

func (p *Pusher) requireListener() {
	var listening atomic.Bool
	p.rig.Go(func() {
		for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
			dialer := net.Dialer{Timeout: p.rig.Slack}
			if conn, err := dialer.DialContext(p.rig.Context(), "tcp", p.address); err == nil {
				conn.Close()
				p.rig.update(func() { listening.Store(true) })
				return
			}
			p.rig.Sleep(pause)
		}
	})
	p.rig.Require("runs", "a server at WAKE_LISTEN", listening.Load)
}

// Push is one attempt to deliver a ping.
type Push struct {
	Wake, ID, Body, Signature string
	Timestamp                 time.Time
	pusher                    *Pusher
}

// NewPush records a wake and returns its push, well signed.
func (p *Pusher) NewPush() *Push {
	ping := p.rig.hub.NewPing()
	push := &Push{Wake: ping.Wake, ID: "msg_" + rand.Text(), Body: ping.String(), Timestamp: time.Now(), pusher: p}
	push.Sign()
	return push
}

// Sign gives the push, as it is, a good signature.
func (p *Push) Sign() { p.Signature = p.SignatureBy(p.pusher.Secret) }

// SignatureBy returns the signature that a holder of the secret would make.
func (p *Push) SignatureBy(secret string) (signature string) {
	signer, err := standardwebhooks.NewWebhook(secret)
	if err == nil {
		signature, err = signer.Sign(p.ID, p.Timestamp, []byte(p.Body))
	}
	if err != nil {
		p.pusher.rig.Inconclusive("sign a push: %v", err)
	}
	return signature
}

// Send does not wait for the answer, so a receiver that answers late fails only the check of that.
func (p *Push) Send() *Delivery {
	header := http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {p.ID}}
	header.Set("Webhook-Timestamp", strconv.FormatInt(p.Timestamp.Unix(), 10))
	if p.Signature != "" {
		header.Set("Webhook-Signature", p.Signature)
	}
	return p.pusher.call(http.MethodPost, p.pusher.url, header, p.Body)
}

// Challenge asks the receiver to confirm a subscription to the topic.
func (p *Pusher) Challenge(topic, challenge string) *Delivery {
	return p.call(http.MethodGet, check.ChallengeURL(p.url, topic, challenge), http.Header{}, "")
}

func (p *Pusher) call(method, target string, header http.Header, body string) *Delivery {
	d := &Delivery{rig: p.rig}
	exchange := &check.Exchange{Method: method, URL: target,
		RequestHeader: header, RequestBody: []byte(body), Sent: time.Now()}
	req, err := http.NewRequestWithContext(p.rig.Context(), method, exchange.URL, strings.NewReader(body))
	if err != nil {
		p.rig.Inconclusive("make a request: %v", err)
	}
	req.Header = header.Clone()
	go func() {
		resp, err := (&http.Transport{DisableKeepAlives: true, Proxy: http.ProxyFromEnvironment}).RoundTrip(req)
		if err == nil {
			exchange.Status, exchange.ResponseHeader = resp.StatusCode, resp.Header
			exchange.ResponseBody, err = io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes))
			resp.Body.Close()
		}
		exchange.Answered = time.Now()
		if err != nil {
			exchange.Err = err.Error()
		}
		p.rig.Record(exchange)
		p.rig.update(func() { d.Exchange = exchange })
	}()
	return d
}

// Delivery is a request to the receiver. It has its exchange once it is Done.
type Delivery struct {
	*check.Exchange
	rig *rig
}

// Done reports whether it has been answered or has failed.
func (d *Delivery) Done() bool { return locked(d.rig, func() bool { return d.Exchange != nil }) }

func (d *Delivery) String() string {
	switch {
	case !d.Done():
		return "no answer yet"
	case d.Status == 0:
		return "no answer: " + d.Err
	}
	return fmt.Sprintf("%d with the body %s", d.Status, Show(string(d.ResponseBody)))
}
