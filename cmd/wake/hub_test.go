package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

var kills = flag.Int("kills", 5, "how often TestKillsLoseNothing kills the hub")

const hubOperatorToken = "the-operator-token"

// startHubOn runs a hub on a free port, and returns its operator's client.
func startHubOn(t testing.TB, db string, args ...string) (*process, *client.Client) {
	t.Helper()
	p := startWake(t, cleanEnv(t), append([]string{"hub", "--listen", "127.0.0.1:0", "--token", hubOperatorToken, "--db", db}, args...)...)
	c, err := client.New(p.url(), hubOperatorToken)
	if err != nil {
		t.Fatal(err)
	}
	return p, c
}

// promises are what the hub has acknowledged.
type promises struct {
	mu      sync.Mutex
	events  map[string]client.Cursor
	cursor  client.Cursor
	skipped []string
}

func (p *promises) emitUntilKilled(ctx context.Context, c *client.Client, name string) error {
	for n := 0; ; n++ {
		id := fmt.Sprintf("%s-%d", name, n)
		receipt, err := c.Emit(ctx, client.Event{Type: "load", ID: id, Data: fmt.Appendf(nil, "%q", id)})
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.events[id] = receipt.Seq
		p.mu.Unlock()
	}
}

func (p *promises) consumeUntilKilled(ctx context.Context, c *client.Client, sub string) error {
	for {
		page, err := c.Pending(ctx, sub, client.Query{Limit: 20})
		if err != nil {
			return err
		}
		if len(page.Events) == 0 {
			continue
		}
		if _, err := c.Skip(ctx, sub, page.Events[0].Seq, "test"); err != nil {
			return err
		}
		p.skipped, p.cursor = append(p.skipped, page.Events[0].ID), page.Events[0].Seq
		if _, err := c.Ack(ctx, sub, page.Cursor); err != nil {
			return err
		}
		p.cursor = page.Cursor
	}
}

func TestKillsLoseNothing(t *testing.T) {
	t.Parallel()
	g, ctx, file := NewWithT(t), t.Context(), filepath.Join(t.TempDir(), "hub.db")
	hub, c := startHubOn(t, file)
	sub, err := c.Subscribe(ctx, client.NewSubscription{})
	g.Expect(err).NotTo(HaveOccurred())
	promised := promises{events: map[string]client.Cursor{}, cursor: sub.Cursor}
	count := func() int { promised.mu.Lock(); defer promised.mu.Unlock(); return len(promised.events) }
	random := rand.New(rand.NewPCG(1, 2))

	for round := range *kills {
		const emitters = 8
		before, ended := count(), make(chan error)
		for i := range emitters {
			go func() { ended <- promised.emitUntilKilled(ctx, c, fmt.Sprintf("%d-%d", round, i)) }()
		}
		go func() { ended <- promised.consumeUntilKilled(ctx, c, sub.ID) }()
		g.Eventually(count, patience, time.Millisecond).Should(BeNumerically(">", before))
		time.Sleep(time.Duration(random.IntN(100_000)) * time.Microsecond)
		hub.Kill()
		for range emitters + 1 {
			refusal, _ := errors.AsType[*client.Error](<-ended)
			g.Expect(refusal).To(BeNil())
		}

		hub, c = startHubOn(t, file)
		// Acking what was acked before changes nothing, unless the hub forgot it.
		now, err := c.Subscription(ctx, sub.ID)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(c.Ack(ctx, sub.ID, promised.cursor)).To(HaveField("Cursor", now.Cursor))
	}

	total := count()
	for page := (client.Page{HasMore: true}); page.HasMore; {
		page, err = c.Events(ctx, client.Query{After: page.Cursor, Limit: 1000})
		g.Expect(err).NotTo(HaveOccurred())
		for _, e := range page.Events {
			if promised.events[e.ID] == e.Seq && string(e.Data) == `"`+e.ID+`"` {
				delete(promised.events, e.ID)
			}
		}
	}
	g.Expect(promised.events).To(BeEmpty(), "lost or changed")
	letters, err := c.DeadLetters(ctx, sub.ID)
	g.Expect(err).NotTo(HaveOccurred())
	listed := map[string]bool{}
	for _, l := range letters {
		listed[l.Event.ID] = true
	}
	for _, id := range promised.skipped {
		g.Expect(listed[id]).To(BeTrue(), "the dead letter of %s was lost", id)
	}
	t.Logf("%d kills; %d events and %d skips were acknowledged, and none was lost", *kills, total, len(promised.skipped))
}

func TestHubForOperators(t *testing.T) {
	t.Parallel()
	g, ctx, folder := NewWithT(t), t.Context(), t.TempDir()
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	g.Expect(err).NotTo(HaveOccurred())
	pemFile, db := filepath.Join(folder, "tls.pem"), filepath.Join(folder, "hub.db")
	g.Expect(os.WriteFile(pemFile, fmt.Appendf(nil, "\ufeff%s%s",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600)).To(Succeed())

	hub, _ := startHubOn(t, db, "--tls-cert", pemFile, "--tls-key", pemFile,
		"--log-format", "json", "--log-level", "debug", "--public-url", "https://hub.example/wake/")
	g.Expect(hub.url()).To(HavePrefix("https://"))
	c, err := client.New(hub.url()+"/wake", hubOperatorToken)
	g.Expect(err).NotTo(HaveOccurred())
	c.Transport = lender.Client().Transport
	get := func(path, token string) string {
		req, _ := http.NewRequest(http.MethodGet, hub.url()+path, nil)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := c.Transport.RoundTrip(req)
		g.Expect(err).NotTo(HaveOccurred())
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return fmt.Sprint(resp.StatusCode, " ", string(body))
	}
	sub, err := c.Subscribe(ctx, client.NewSubscription{Settings: client.Settings{LeaseS: new(3600.0)}})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(c.Emit(ctx, client.Event{Type: "t"})).Error().NotTo(HaveOccurred())
	g.Expect(c.Wait(ctx, sub.ID, 0)).To(HaveField("Ping.Hub", "https://hub.example/wake"))

	g.Expect(get("/healthz", "")).To(Equal("200 ok\n"))
	g.Expect(get("/metrics", sub.Token)).NotTo(HavePrefix("200"))
	held := make(chan error)
	go func() { _, err := c.Wait(ctx, sub.ID, 2*time.Minute); held <- err }()
	g.Eventually(get, patience).WithArguments("/metrics", hubOperatorToken).Should(And(
		ContainSubstring("\nwake_held_waits 1\n"), ContainSubstring("\nwake_log_events 1\n"),
		ContainSubstring("\nwake_pending_events 1\n"), ContainSubstring(`wake_parked_subscriptions{reason="paused"} 0`),
		ContainSubstring(`wake_requests_total{code="201",method="POST",route="/events"} 1`)))

	hub.Terminate()
	g.Expect(hub.finish()).To(And(
		ContainSubstring(`"msg":"request","method":"POST","route":"/events","status":201`),
		Not(ContainSubstring(hubOperatorToken)), Not(ContainSubstring(sub.Token))))
	g.Expect(<-held).To(And(HaveField("Status", http.StatusServiceUnavailable), HaveField("RetryAfter", time.Second)))
	g.Expect(db+"-wal").NotTo(BeAnExistingFile(), "a clean stop leaves one whole file")
}
