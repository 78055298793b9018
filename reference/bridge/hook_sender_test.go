package bridge

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// These were computed outside Go, with the secrets whsec_test and hush.
const (
	signedBody       = `{"id":"evt_1"}`
	stripeSignature  = "c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925"
	shopifySignature = "+TTNLrIAr++NEmlyRgFUnRYTKAMRFpBc9+Qp7eD6x2I="
)

func TestStripeSignatures(t *testing.T) {
	signedAt := time.Unix(1700000000, 0)
	for header, valid := range map[string]bool{
		"t=1700000000,v1=" + stripeSignature:                  true,
		"t=1700000000,v1=00,v1=zz,v0=1,v1=" + stripeSignature: true,
		"t=1700000000,v0=" + stripeSignature:                  false,
		"t=1700000001,v1=" + stripeSignature:                  false,
		"t=1700000000,v1=" + stripeSignature[:62]:             false,
		"t=1700000000,v1=":                                    false,
		"v1=" + stripeSignature:                               false,
	} {
		g := NewWithT(t)
		err := verifyStripe("whsec_test", []byte(signedBody), header, signedAt.Add(stripeTolerance))
		g.Expect(err == nil).To(Equal(valid), header)
		late := signedAt.Add(stripeTolerance + time.Second)
		g.Expect(verifyStripe("whsec_test", []byte(signedBody), header, late)).NotTo(Succeed())
	}
}

func FuzzStripeSignature(f *testing.F) {
	f.Add("t=1700000000,v1=" + stripeSignature)
	f.Add("t=,=,v1==")
	f.Fuzz(func(t *testing.T, header string) {
		err := verifyStripe("whsec_test", []byte(signedBody), header, time.Unix(1700000000, 0))
		if err == nil && !strings.Contains(strings.ToLower(header), stripeSignature) {
			t.Fatal("accepted without the signature")
		}
	})
}

func TestEachSenderIsVerifiedAndNamesItsEvents(t *testing.T) {
	r := newRig(t)
	at := time.Now()
	now := fmt.Sprint(at.Unix())
	signer, _ := standardwebhooks.NewWebhook(hookSecret)
	svix, _ := signer.Sign("msg_1", at, []byte(signedBody))
	stripe := hmacSHA256("whsec_test", []byte(now+"."+signedBody))
	senders := []struct {
		name, secret string
		header       []string
	}{
		{"stripe", "whsec_test", []string{"Stripe-Signature", fmt.Sprintf("t=%s,v1=%x", now, stripe)}},
		{"shopify", "hush", []string{"X-Shopify-Hmac-Sha256", shopifySignature, "X-Shopify-Webhook-Id", "delivery-1"}},
		{"Shopify", "hush", []string{"Shopify-Hmac-Sha256", shopifySignature, "Shopify-Webhook-Id", "delivery-2"}},
		{"", hookSecret, []string{"Svix-Signature", svix, "Svix-Id", "msg_1", "Svix-Timestamp", now}},
	}
	for i, s := range senders {
		header := append(s.header, "Webhook-Id", "unsigned", "X-Shopify-Event-Id", "shared")
		wrong := r.hookHandler(Hook{Sender: s.name, Secret: "whsec_b3RoZXI="})
		r.Expect(serve(wrong, post("/ci", signedBody, header...))).
			To(And(HaveHTTPStatus(401), HaveHTTPBody(ContainSubstring("match"))), s.name)
		right := r.hookHandler(Hook{Sender: s.name, Secret: s.secret})
		r.Expect(serve(right, post("/ci", signedBody+" ", header...))).To(HaveHTTPStatus(401), s.name)
		r.Expect(serve(right, post("/ci", signedBody))).To(HaveHTTPStatus(401), s.name)
		r.Expect(r.events()).To(HaveLen(i))
		for range 2 {
			r.Expect(serve(right, post("/ci", signedBody, header...))).To(HaveHTTPStatus(200), s.name)
		}
	}
	r.Expect(r.ids()).To(Equal([]string{"evt_1", "delivery-1", "delivery-2", "msg_1"}))

	r.Expect(serve(r.hookHandler(Hook{Secret: "whsec_test"}), post("/ci", signedBody, senders[0].header...))).
		To(And(HaveHTTPStatus(401), HaveHTTPBody(ContainSubstring("--sender stripe"))))
	noSecret := base64.StdEncoding.EncodeToString(hmacSHA256("", []byte(signedBody)))
	r.Expect(serve(r.hookHandler(Hook{Sender: "shopify", Token: "letmein"}),
		post("/ci", signedBody, "X-Shopify-Hmac-Sha256", noSecret))).To(HaveHTTPStatus(401))
	r.Expect(Hook{Sender: "stripe", Secret: "sk_key"}.Handler()).Error().To(MatchError(ContainSubstring("API key")))
	r.Expect(Hook{Sender: "other", Secret: "s"}.Handler()).Error().To(MatchError(ContainSubstring("no known sender")))
}
