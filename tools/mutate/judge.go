package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

const (
	// shortSlack serves to find a suspect quickly. No verdict rests on it.
	shortSlack = 8 * time.Second
	// runLimit interrupts a run against a mutant that hangs; what it has found by then counts.
	// A whole run takes about 5 minutes when six share two cores.
	runLimit = 12 * time.Minute
)

type outcome string

const (
	caught outcome = "caught"
	// inconclusive is a run in which no check failed and not all passed. It is no pass, and does not count as a catch.
	inconclusive outcome = "inconclusive"
	survived     outcome = "survived"
	// unreached is a survivor in code that the suite never executes.
	unreached   outcome = "unreached"
	notCompiled outcome = "not_compiled"
)

// A verdict is what the suite made of a program.
type verdict struct {
	Outcome outcome `json:"outcome"`
	// Checks are those that did not pass and, if one only saw what another is charged with, that one.
	Checks []string `json:"checks,omitempty"`
	// Died says that the hub's process ended by itself.
	Died   bool   `json:"died,omitempty"`
	Open   bool   `json:"open,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Alone says that no other mutant was being judged.
	Alone bool `json:"alone,omitempty"`
	// Strained says that the straining checks were run too.
	Strained bool `json:"strained,omitempty"`
}

// outOfMemory is the detail of a hub that ended with the status that hubhost has for that.
const outOfMemory, statusOutOfMemory = "out of memory", "77"

// mayBeDueToLoad is true of a catch that rests on silence or on memory. A hub that is starved by the other runs is
// silent twice too, and holds more requests at once.
func (v verdict) mayBeDueToLoad() bool {
	return v.Outcome == caught && !v.Alone && (v.Detail == outOfMemory || strings.Contains(v.Detail, "no answer within"))
}

// A host is a binary with the hub or the watcher in it, and the way to run it.
type host struct {
	name, binary string
	ofHub, open  bool
	// counters is the folder for a binary that measures coverage.
	counters string
}

// A pass is one run of the suite: all checks at the default slack, unless it says otherwise.
type pass struct {
	focus string
	quick bool
	// strains adds --hostile and --fill, which cost several times as much as all other checks.
	strains bool
}

var (
	everyCheck      = pass{strains: true}
	ordinaryChecks  = pass{}
	strainingChecks = everyCheck.narrowedTo(idsOfStrainingChecks())
)

func idsOfStrainingChecks() (ids []string) {
	for _, check := range suite.Checks() {
		if trials.Strains(check) {
			ids = append(ids, check.ID)
		}
	}
	return ids
}

// narrowedTo keeps only the checks with these ids.
func (p pass) narrowedTo(checks []string) pass {
	quoted := make([]string, len(checks))
	for i, id := range checks {
		quoted[i] = regexp.QuoteMeta(id)
	}
	p.focus = "^(" + strings.Join(quoted, "|") + ")$"
	return p
}

// likeliest names the checks to try first for a file. It only saves time: the other checks follow.
var likeliest = []struct{ files, checks string }{
	{`/(capabilities|keys)\.go`, `^hub/(capability-ownership|browsers)/`},
	{`/match/(budget|keywords|patterns)\.go`, `^hub/(schema-keywords|filters/all-hold|robustness/keeps-serving)`},
	{`/match/|/filters\.go`, `^hub/(filters|subscriptions)/`},
	{`/(push|pushers|webhook)\.go`, `^hub/push/`},
	{`/(subscription|leases|limits|parking)\.go`, `^hub/(limits|coalescing|parking)/`},
	{`/fair/`, `^hub/(events/stated-size|paths/large)`},
	{`/acks\.go`, `^hub/(dead-letters|cursor-idempotency)/`},
	{`/(waiters|mailbox)\.go`, `^hub/mailbox/`},
	{`/(subscriptions|strictjson|store|pending)\.go`, `^hub/subscriptions/`},
	{`/absence\.go`, `^hub/resume-after-a-week/`},
	{`/hub/history\.go`, `^hub/(history|outcomes)/`},
	{`/(recovery|records)\.go`, `^hub/(names|recovery|dead-letters|history/listed)`},
	{`/(start|time)\.go`, `^hub/starts/`},
	{`/hub/`, `^hub/(contract|events|log)/`},
	{`/receiver\.go`, `/receiver-`},
	{`/once\.go`, `^target/oneshot/`},
	{`/watcher/`, `/watcher-`},
}

func likeliestFor(file string) pass {
	for _, l := range likeliest {
		if regexp.MustCompile(l.files).MatchString(file) {
			return pass{focus: l.checks, quick: true}
		}
	}
	return ordinaryChecks
}

// judge tries the first pass and then the whole. Load alone could fail a check, so it believes a failure
// only if that comes again, at the default slack.
func (l *lab) judge(ctx context.Context, h host, first, whole pass) (verdict, error) {
	for _, p := range slices.Compact([]pass{first, whole}) {
		v, err := l.run(ctx, h, p)
		if err != nil || v.Died || v.Outcome == survived && p == whole {
			return v, err
		}
		if len(v.Checks) == 0 {
			continue
		}
		again, err := l.run(ctx, h, whole.narrowedTo(v.Checks))
		twiceInconclusive := again.Outcome == inconclusive && v.Outcome == inconclusive
		if err != nil || again.Outcome == caught || twiceInconclusive && p == whole {
			return again, err
		}
		if again.Outcome == survived {
			fmt.Fprintf(l.progress, "%s: %s did not pass, and then did: %q\n", h.name, v.Checks[0], v.Detail)
		}
	}
	return l.run(ctx, h, whole)
}

// control fails unless an unchanged program passes, since otherwise a catch would prove nothing.
func (l *lab) control(ctx context.Context, h host) error {
	v, err := l.judge(ctx, h, everyCheck, everyCheck)
	if err == nil && v.Outcome != survived {
		err = fmt.Errorf("the unchanged reference did not pass (%s: %s): %s",
			v.Outcome, strings.Join(v.Checks, " "), v.Detail)
	}
	return err
}

func (l *lab) run(ctx context.Context, h host, p pass) (verdict, error) {
	const unset = "unset GOMAXPROCS GOGC; "
	binary, diedFile := textsafe.ShellWord(h.binary), filepath.Join(l.scratch, rand.Text())
	arguments := []string{"target", "--watcher", unset + "exec " + binary + " watcher",
		"--receiver", unset + "exec " + binary + " receiver", "--oneshot", unset + "exec " + binary + " oneshot"}
	if h.ofHub {
		// The suite signals the whole group, so only a hub that ends by itself leaves the shell to write the file.
		arguments = []string{"run", "--start", unset + binary + " || echo $? >" + textsafe.ShellWord(diedFile)}
	}
	if h.ofHub && p.strains {
		arguments = append(arguments, "--hostile", "--fill", "256")
	}
	arguments = append(arguments, "--fail-fast", "--seed", "1", "--json", "-", "--focus", p.focus)
	if p.quick {
		arguments = append(arguments, "--slack", shortSlack.String())
	}
	token := ""
	if h.ofHub && !h.open {
		token = rand.Text()
	}
	limited, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	died := func() bool { _, err := os.Stat(diedFile); return err == nil }
	go func() { // the suite would restart a dead hub many times, to find the request that kills it
		for limited.Err() == nil && !died() {
			time.Sleep(200 * time.Millisecond)
		}
		cancel()
	}()
	cmd := exec.CommandContext(limited, l.conformance, arguments...)
	// The many workers cost a quarter less with one thread and few collections each. The mutant runs as usual.
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=400", "HUB_URL=", "WAKE_TOKEN="+token,
		"GOCOVERDIR="+h.counters)
	// An interrupt lets the suite stop what it started, and write its report.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		return verdict{}, fmt.Errorf("run the suite: %w", cmp.Or(ctx.Err(), err))
	}
	v := readVerdict(stdout.Bytes(), stderr.String())
	v.Open = h.open
	if died() {
		v = verdict{Outcome: caught, Died: true, Open: h.open}
		if status, _ := os.ReadFile(diedFile); strings.TrimSpace(string(status)) == statusOutOfMemory {
			v.Detail = outOfMemory
		}
	}
	return v, nil
}

var seenIn = regexp.MustCompile(`\nseen in (\S+)`)

func readVerdict(stdout []byte, stderr string) verdict {
	const detailLength = 400
	var r report.Report
	if json.Unmarshal(stdout, &r) != nil || len(r.Checks) == 0 {
		return verdict{Outcome: inconclusive, Detail: textsafe.Cut(stderr, detailLength)}
	}
	for _, status := range []report.Status{report.Fail, report.Warn, report.Error, report.Skip} {
		v := verdict{Outcome: inconclusive}
		if status == report.Fail || status == report.Warn {
			v.Outcome = caught
		}
		for _, c := range r.Checks {
			const enough = 3
			if c.Status != status || c.NotApplicable || len(v.Checks) >= enough {
				continue
			}
			v.Checks = append(v.Checks, c.ID)
			if v.Detail == "" {
				v.Detail = textsafe.Cut(c.Message, detailLength)
			}
			if witness := seenIn.FindStringSubmatch(c.Message); witness != nil {
				v.Checks = append(v.Checks, witness[1])
			}
		}
		if len(v.Checks) > 0 {
			return v
		}
	}
	return verdict{Outcome: survived}
}
