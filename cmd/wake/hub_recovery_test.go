package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/client"
)

// emitEach emits an event with each id, as soon as the hub takes it, and returns their positions.
func emitEach(t *testing.T, c *client.Client, ids ...string) (seqs []client.Cursor) {
	for _, id := range ids {
		NewWithT(t).Eventually(func() error {
			receipt, err := c.Emit(t.Context(), client.Event{Type: "t", Source: "s", ID: id})
			if err == nil {
				seqs = append(seqs, receipt.Seq)
			}
			return err
		}, patience).Should(Succeed())
	}
	return seqs
}

func pendingIDs(t *testing.T, c *client.Client, sub string) (ids []string, err error) {
	page, err := c.Pending(t.Context(), sub, client.Query{})
	for _, e := range page.Events {
		ids = append(ids, e.ID)
	}
	return ids, err
}

// expectNewLog checks a hub that has lost the events at these positions, and has "kept" pending.
func expectNewLog(t *testing.T, c *client.Client, sub string, lost []client.Cursor) {
	g := NewWithT(t)
	fresh := emitEach(t, c, "new1", "new2", "new3")
	g.Expect(fresh).NotTo(ContainElement(BeElementOf(lost)))
	g.Eventually(pendingIDs, patience).WithArguments(t, c, sub).Should(Equal([]string{"kept", "new1", "new2", "new3"}))
	// An agent that was at work on the lost events acks them, and passes no new one.
	g.Eventually(c.Ack, patience).WithArguments(t.Context(), sub, lost[len(lost)-1]).Should(HaveField("Pending", 3))
	g.Expect(metricOf(g, c, "wake_log_events")).To(BeEquivalentTo(4))
}

func TestAFailoverToAStandbyThatLagsUsesNoPositionTwice(t *testing.T) {
	t.Parallel()
	g, pair := NewWithT(t), pgtest.NewPair(t)
	hub, c := startHubOn(t, pair.URL())
	other, replica := startHubOn(t, pair.URL())
	sub, err := c.Subscribe(t.Context(), client.NewSubscription{})
	g.Expect(err).NotTo(HaveOccurred())
	emitEach(t, c, "kept")
	pair.Lag(`SELECT FROM wake_events`)
	lost := emitEach(t, c, "lost1", "lost2", "lost3")
	g.Expect(pendingIDs(t, replica, sub.ID)).To(HaveLen(4))

	pair.FailOver()
	expectNewLog(t, replica, sub.ID, lost)
	g.Eventually(c.Subscription, patience).WithArguments(t.Context(), sub.ID).Should(HaveField("Pending", 3))
	g.Expect(hub.printed() + other.printed()).To(ContainSubstring("new positions leave a gap"))
}

func runWake(t *testing.T, arguments ...string) (string, error) {
	return startWake(t, cleanEnv(t), arguments...).finish()
}

func TestARestoredBackupUsesNoPositionTwice(t *testing.T) {
	t.Parallel()
	newFile := func(t testing.TB) string { return filepath.Join(t.TempDir(), "hub.db") }
	for name, newDatabase := range map[string]func(testing.TB) string{"sqlite": newFile, "postgres": pgtest.Database} {
		t.Run(name, func(t *testing.T) {
			g, db, file := NewWithT(t), newDatabase(t), filepath.Join(t.TempDir(), "backup")
			hub, c := startHubOn(t, db)
			sub, err := c.Subscribe(t.Context(), client.NewSubscription{})
			g.Expect(err).NotTo(HaveOccurred())
			emitEach(t, c, "kept")
			g.Expect(runWake(t, "hub", "backup", file, "--db", db)).To(ContainSubstring("Wrote"))
			lost := emitEach(t, c, "lost1", "lost2", "lost3")
			output, err := runWake(t, "hub", "restore", file, "--db", db)
			g.Expect(err).To(HaveOccurred())
			g.Expect(output).To(MatchRegexp("in use by another hub|restore into an empty one"))
			hub.Kill()

			for _, target := range []string{db, newFile(t)} {
				if strings.HasPrefix(target, "postgres") {
					target = newDatabase(t)
				}
				g.Expect(runWake(t, "hub", "restore", file, "--db", target)).To(ContainSubstring("revoked work again"))
				hub, c = startHubOn(t, target)
				hub.await("new positions leave a gap")
				expectNewLog(t, c, sub.ID, lost)
				lost = append(emitEach(t, c, "new1", "new2", "new3"), lost...)
				hub.Kill()
				_, c = startHubOn(t, target)
				g.Expect(pendingIDs(t, c, sub.ID)).To(HaveLen(3))
			}
		})
	}
}

func TestABackupEndsUnderConstantWritesAndReplacesOnlyABackup(t *testing.T) {
	t.Parallel()
	g, dir := NewWithT(t), t.TempDir()
	db, file, notes := filepath.Join(dir, "hub.db"), filepath.Join(dir, "backup"), filepath.Join(dir, "notes")
	_, c := startHubOn(t, db)
	var writer sync.WaitGroup
	done := make(chan struct{})
	writer.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			default:
				emitEach(t, c, fmt.Sprint(i))
			}
		}
	})
	defer writer.Wait()
	defer close(done)
	for range 2 {
		g.Expect(runWake(t, "hub", "backup", file, "--db", db)).To(ContainSubstring("Wrote"))
	}
	g.Expect(runWake(t, "hub", "restore", file, "--db", filepath.Join(dir, "other.db"))).To(ContainSubstring("Restored"))
	g.Expect(os.WriteFile(notes, []byte("mine"), 0o600)).To(Succeed())
	for _, precious := range []string{notes, db} {
		output, _ := runWake(t, "hub", "backup", precious, "--db", db)
		g.Expect(output).To(ContainSubstring("left untouched"))
	}
}

// smallDisk mounts a file system of 16 MiB.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("no file system can be mounted here: %s", output)
	}
	t.Cleanup(func() { _ = exec.Command("umount", "-l", dir).Run() })
	return dir
}

func TestOnAFullDiskAgentsWorkOnAndAStopLeavesOneFile(t *testing.T) {
	t.Parallel()
	g, dir := NewWithT(t), smallDisk(t)
	db, filler := filepath.Join(dir, "hub.db"), filepath.Join(dir, "filler")
	hub, c := startHubOn(t, db)
	sub, err := c.Subscribe(t.Context(), client.NewSubscription{})
	g.Expect(err).NotTo(HaveOccurred())
	other, err := c.Subscribe(t.Context(), client.NewSubscription{})
	g.Expect(err).NotTo(HaveOccurred())
	emitEach(t, c, "first")
	g.Expect(os.WriteFile(filler, make([]byte, 6<<20), 0o600)).To(Succeed())
	large := client.Event{Type: "t", Data: fmt.Appendf(nil, `"%20000s"`, "")}
	accepted := 1
	for ; ; accepted++ {
		if _, err = c.Emit(t.Context(), large); err != nil {
			break
		}
	}
	g.Expect(err).To(MatchError(ContainSubstring("no room")))
	g.Expect(http.Get(c.URL() + "/healthz")).To(HaveHTTPStatus(http.StatusInsufficientStorage))
	emitEach(t, c, "first") // a repeat is still known

	for range accepted {
		page, err := c.Pending(t.Context(), sub.ID, client.Query{Limit: 1})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(c.Ack(t.Context(), sub.ID, page.Events[0].Seq)).Error().NotTo(HaveOccurred())
	}
	g.Expect(c.Unsubscribe(t.Context(), other.ID)).To(Succeed())
	hub.Terminate()
	g.Expect(hub.finish()).Error().NotTo(HaveOccurred())
	g.Expect(db + "-wal").NotTo(BeAnExistingFile())

	_, c = startHubOn(t, db)
	g.Expect(c.Subscription(t.Context(), sub.ID)).To(HaveField("Pending", 0))
	g.Expect(os.Remove(filler)).To(Succeed())
	g.Expect(http.Get(c.URL() + "/healthz")).To(HaveHTTPStatus(http.StatusOK))
	g.Expect(c.Emit(t.Context(), large)).To(HaveField("Seq", BeEquivalentTo(fmt.Sprint(accepted+1))))
}
