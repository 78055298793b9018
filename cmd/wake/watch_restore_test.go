//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

func TestWatchGoesOnWhenTheHubIsBackWithoutItsSubscription(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"restored", "named", "emptied", "rotated"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			g, dir := NewWithT(t), t.TempDir()
			db, backup := filepath.Join(dir, "hub.db"), filepath.Join(dir, "backup")
			hub, c := startHubOn(t, db)
			emitEach(t, c, "old1", "old2")
			g.Expect(runWake(t, "hub", "backup", backup, "--db", db)).To(ContainSubstring("Wrote"))
			name := map[string]string{"named": "triage"}[how]
			watcher := startWake(t, cleanEnv(t),
				"watch", "--echo", "--hub", c.URL(), "--token", hubOperatorToken, "--name", name)
			lost := watcher.await(`watching subscription (\S+) on`)
			budget := client.Budget{Wakes: 77, PerS: 60}
			g.Expect(c.Patch(t.Context(), lost, client.Settings{Budget: &budget})).Error().NotTo(HaveOccurred())
			emitEach(t, c, "handled")
			watcher.await("asleep")
			hub.Kill()
			watcher.await("trying again")
			// The new events have to come before the watcher is back.
			g.Expect(syscall.Kill(watcher.Pid(), syscall.SIGSTOP)).To(Succeed())

			switch how {
			case "restored", "named":
				g.Expect(runWake(t, "hub", "restore", backup, "--db", db)).To(ContainSubstring("Restored"))
			case "emptied":
				db = "memory"
			}
			_, c = startHubOn(t, db, "--listen", strings.TrimPrefix(c.URL(), "http://"))
			emitEach(t, c, "new1", "new2", "new3", "new4")
			if how == "rotated" {
				g.Expect(c.RotateToken(t.Context(), lost)).NotTo(BeEmpty())
			}
			g.Expect(syscall.Kill(watcher.Pid(), syscall.SIGCONT)).To(Succeed())
			if how == "rotated" {
				watcher.await("the token is not good for it")
				g.Expect(watcher.Wait()).To(HaveOccurred())
				g.Expect(c.Subscriptions(t.Context())).To(HaveExactElements(HaveField("ID", lost)))
				return
			}

			watcher.await("id new4")
			for i := 1; i <= 4; i++ {
				g.Expect(strings.Count(watcher.printed(), fmt.Sprintf("(id new%d)", i))).To(Equal(1), watcher.printed())
			}
			g.Expect(watcher.printed()).NotTo(ContainSubstring("(id old"))
			subs, err := c.Subscriptions(t.Context())
			g.Expect(subs, err).To(HaveExactElements(And(HaveField("Budget", budget), HaveField("Name", name))))

			g.Expect(c.Unsubscribe(t.Context(), subs[0].ID)).To(Succeed())
			watcher.await("it was deleted")
			g.Expect(watcher.Wait()).To(HaveOccurred())
		})
	}
}
