package compat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/suite"
)

// An exchange is a line of answers.jsonl: a request, and what the release answered after it had opened the sample.
type exchange struct {
	Shows   string          `json:"shows"`
	Request string          `json:"request"`
	Token   string          `json:"token"`
	Body    json.RawMessage `json:"body,omitempty"`
	Status  int             `json:"status"`
	Answer  json.RawMessage `json:"answer,omitempty"`
}

const webhookURL = "https://receiver.invalid/wake"

func TestSQLiteDatabase(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		folder := filepath.Join(release, "sqlite")
		expectWholeDatabase(t, folder, filepath.Join(folder, "hub.db"))
	})
}

func TestPostgreSQLDatabase(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		folder := filepath.Join(release, "postgresql")
		database := pgtest.Database(t)
		pgtest.Exec(t, database, read(t, folder, "hub.sql"))
		expectWholeDatabase(t, folder, database)
	})
}

func expectWholeDatabase(t *testing.T, folder, database string) {
	h := startHub(t, database)
	for _, line := range readLines(t, folder, "answers.jsonl") {
		if h.clock.Now().Equal(sampleTime) {
			NewWithT(t).Expect(h.pushes).NotTo(Receive(), "a push before its retry is due")
		}
		released := decode[exchange](t, line)
		what := fmt.Sprintf("%s (%s)", released.Shows, released.Request)
		status, answer := h.send(released.Token, released.Request, string(released.Body))
		if status != released.Status {
			t.Errorf("%s: the status is %d, and the release had %d: %s", what, status, released.Status, answer)
		} else if released.Answer != nil {
			expectNoLoss(t, what, string(released.Answer), answer)
		}
	}
	expectRetriedPush(t, h, read(t, folder, "ping.json"))
	expectSoakVerifies(t, h, folder)
}

// The exchanges move the clock on, so the push that had failed is tried again, as the same wake.
func expectRetriedPush(t *testing.T, h *testHub, ping string) {
	g := NewWithT(t)
	var retried push
	g.Eventually(h.pushes, patience).Should(Receive(&retried))
	g.Expect(retried.url).To(Equal(webhookURL))
	g.Expect(retried.header.Get("Webhook-Id")).To(Equal(decode[client.Ping](t, ping).Wake))
	expectNoLoss(t, "the retried ping", ping, string(retried.body))
	verifier, err := webhooks.NewWebhook(webhookSecret)
	check(t, err)
	g.Expect(verifier.VerifyIgnoringTimestamp(retried.body, retried.header)).To(Succeed())
}

func expectSoakVerifies(t *testing.T, h *testHub, folder string) {
	g := NewWithT(t)
	g.Expect(suite.SoakHub(filepath.Join(folder, "soak.json"))).To(Equal(hubURL))
	u := user{t: t, home: folder}
	verify := []string{
		"conformance", "soak", "verify", "--state", "soak.json", "--hub", h.url, "--token", operatorToken,
	}

	h.clock.ahead.Store(int64(3 * 24 * time.Hour))
	g.Expect(u.run(2, verify...)).To(ContainSubstring("all 25 events are there, but only 3 days"))
	h.clock.ahead.Store(int64(8 * 24 * time.Hour))
	g.Expect(u.run(0, verify...)).To(ContainSubstring("all 25 events are there after 8 days and 0s"))

	// The soak reads with the token that it saved, so it has to notice when that is revoked.
	soak := decode[struct{ Subscription string }](t, read(t, folder, "soak.json"))
	h.must("POST /subscriptions/"+soak.Subscription+"/token", "")
	g.Expect(u.run(2, verify...)).To(ContainSubstring("401"))
}
