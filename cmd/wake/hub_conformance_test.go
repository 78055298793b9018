package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/sqlstore"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

var (
	reportsFolder = flag.String("reports", "", "write the report of each TestConformance test into this folder")
	// The command in a report has these.
	conformanceLong  = flag.Bool("long", false, "add the long checks to the TestConformance tests")
	conformanceSeed  = flag.Int64("seed", 0, "the seed of the TestConformance tests")
	conformanceFocus = flag.String("focus", "", "run only these checks in the TestConformance tests")
)

var hubTestFlags = []string{"--listen", "127.0.0.1:0", "--token", hubOperatorToken, "--test-clock", "--allow-private-targets", "--retention", "8d"}

// These are the checks in which a store's own code matters most, and those in which it matters that two processes
// share the work.
const (
	storeChecks = "hub/(concurrency|durability|events|log|dead-letters|resume-after-a-week|twins|names|starts|outcomes)/|" +
		"hub/history/(listed|concurrent|kept)|hub/lists/changing|hub/recovery/resolve-o"
	replicaChecks = "hub/(concurrency|races|durability|mailbox|duplicate-pings|push)/|" +
		"hub/(names|outcomes|history)/(at-once|concurrent)|hub/coalescing/one-of-many"
)

// unlessAskedFor narrows a run to some checks. The whole suite takes minutes, and runs where -run asks for the test.
func unlessAskedFor(checks string) (focus string) {
	if flag.Lookup("test.run").Value.String() != "" {
		checks = ""
	}
	return cmp.Or(*conformanceFocus, checks)
}

// expectEveryProfile runs the suite, whole unless there is a focus, against the hub that the command starts.
func expectEveryProfile(t *testing.T, name, focus string, command ...string) {
	g, again := NewWithT(t), "go test ./cmd/wake -run "+t.Name()
	if *conformanceLong {
		again += " --long"
	}
	result, err := suite.Run(t.Context(), suite.Config{
		Start: textsafe.ShellCommand(append(command, hubTestFlags...)...), Hub: suite.Hub{Token: hubOperatorToken},
		// Fewer checks at once leave the hub its share of a small machine.
		Parallel: 24, Slack: 20 * time.Second, Command: again,
		Seed: *conformanceSeed, Long: *conformanceLong, Focus: focus, Implementation: report.Implementation{Name: name},
	})
	g.Expect(err).NotTo(HaveOccurred())
	for _, check := range result.Checks {
		if check.Status == report.Warn {
			t.Log(result.Explain(check))
		} else if check.Status != report.Pass && !check.NotApplicable {
			t.Error(result.Explain(check))
		}
	}
	if focus != "" {
		return
	}
	for _, profile := range slices.DeleteFunc(spec.Profiles(), spec.Profile.Target) {
		g.Expect(result.Profiles).To(HaveKeyWithValue(profile, BeEquivalentTo("pass")))
	}
	if *reportsFolder != "" {
		text, err := result.JSON()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.WriteFile(filepath.Join(*reportsFolder, name+".json"), text, 0o644)).To(Succeed())
	}
}

func TestConformanceOnSQLite(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hub.db")
	focus := testdepth.Focus("hub/(concurrency|durability|events)/", unlessAskedFor(storeChecks))
	expectEveryProfile(t, "wakespec-hub-sqlite", focus, "wake", "hub", "--db", file)
}

func TestConformanceOfTwoReplicasOnPostgreSQL(t *testing.T) {
	testdepth.OnlyInFull(t)
	focus := unlessAskedFor(replicaChecks)
	expectEveryProfile(t, "wakespec-hub-postgresql-2-replicas", focus, "two-replicas", "--db", pgtest.Database(t))
}

// twoReplicas is a command that runs `wake hub` twice with its arguments, behind a proxy that alternates between
// them for each request. All three share a process group, so the suite kills them together.
func twoReplicas() {
	var replicas [2]*url.URL
	for i := range replicas {
		cmd := exec.Command("wake", append([]string{"hub"}, os.Args[1:]...)...)
		cmd.Stderr = os.Stderr
		stdout, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			log.Fatal("cannot start a replica")
		}
		var address string
		if _, err := fmt.Fscanf(stdout, "listening on %s\n", &address); err != nil {
			log.Fatal(err)
		}
		replicas[i], _ = url.Parse(address)
	}
	var turn atomic.Uint64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(replicas[turn.Add(1)%2])
			r.Out.Host, r.Out.URL.RawQuery = r.In.Host, r.In.URL.RawQuery
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 256, ExpectContinueTimeout: time.Second},
		ErrorLog:  log.New(io.Discard, "", 0), // every abandoned wait would be a line
	})
	fmt.Println("listening on", proxy.URL)
	select {}
}

// plainSequence appends as a first draft would: seq comes from a sequence, and each event commits when it can.
type plainSequence struct {
	hub.Store
	pool *pgxpool.Pool
}

func (s plainSequence) Append(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		defer time.Sleep(rand.N(2 * time.Millisecond)) // stands for the sync that the test server leaves out
		return tx.QueryRow(ctx, `INSERT INTO wake_events VALUES (nextval('plain'), $1, $1, $2, $3, NULL, $4, $5) RETURNING seq`,
			[]byte(e.ID), []byte(e.Type), []byte(e.Source), e.Received.UnixNano(), e.JSON).Scan(&e.Seq)
	})
	if err == nil {
		_, err = s.pool.Exec(ctx, `UPDATE wake_log SET head = (SELECT max(seq) FROM wake_events) WHERE head < $1`, e.Seq)
	}
	return e, true, err
}

func TestTheSuiteCatchesAPlainSequence(t *testing.T) {
	g, db := NewWithT(t), pgtest.Database(t)
	store, err := sqlstore.Open(t.Context(), db, sqlstore.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	defer store.Close()
	pgtest.Exec(t, db, `CREATE SEQUENCE plain`)
	pool, err := pgxpool.New(t.Context(), db+"&pool_max_conns=10")
	g.Expect(err).NotTo(HaveOccurred())
	defer pool.Close()
	h, err := hub.New(hub.Config{OperatorToken: hubOperatorToken, Store: plainSequence{store, pool}})
	g.Expect(err).NotTo(HaveOccurred())
	defer h.Close()
	server := httptest.NewServer(h)
	defer server.Close()

	result, err := suite.Run(t.Context(), suite.Config{Hub: suite.Hub{URL: server.URL, Token: hubOperatorToken}, Focus: "^log-append-only$", Slack: patience})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.Checks).To(ContainElement(And(HaveField("Status", report.Fail), HaveField("Requirements", ContainElement("log-append-only")))))
}
