package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/internal/textsafe"
)

// The slot and the script are those of the manual.
func TestChangedRowsWakeAnAgentAndAReplayAddsNothing(t *testing.T) {
	h := startBridgedHub(t)
	database := pgtest.Database(t)
	pgtest.Exec(t, database, "CREATE TABLE orders (id int PRIMARY KEY, note text)")
	pgtest.Exec(t, database, codeBlock(t, "sql"))
	handled := filepath.Join(t.TempDir(), "handled")
	subscription := h.watch("cat >>" + textsafe.ShellWord(handled))

	path := os.Getenv("PATH") + string(filepath.ListSeparator) + filepath.Dir(pgtest.Program("psql"))
	env := h.emitterEnv("shop", "DATABASE="+database, "PATH="+path)
	run := func(script string) string {
		shell := exec.Command("bash", "-c", `psql() { command psql -d "$DATABASE" "$@"; }`+"\n"+script)
		shell.Env = env
		printed, err := startProcess(t, shell).finish()
		h.Expect(err).To(Succeed())
		return printed
	}
	pgtest.Exec(t, database, `INSERT INTO orders VALUES (1, e'two\nlines, "quoted" \\ €')`)
	run(`printf '2\tcopied\n3\tcopied\n' | psql -Xc 'COPY orders FROM STDIN'`)
	pgtest.Exec(t, database, "BEGIN; INSERT INTO orders VALUES (4, 'never'); ROLLBACK")
	pgtest.Exec(t, database, "UPDATE orders SET note = 'paid' WHERE id = 1; DELETE FROM orders WHERE id = 2")

	capture := codeBlock(t, "bash")
	killedBeforeAdvancing := capture[:strings.LastIndex(capture, "psql")]
	h.Expect(run(killedBeforeAdvancing)).To(ContainSubstring("emitted=5 repeats=0"))
	h.Expect(run(capture)).To(ContainSubstring("emitted=0 repeats=5"))
	pgtest.Exec(t, database, "DELETE FROM orders WHERE id = 3")
	h.Expect(run(capture)).To(ContainSubstring("emitted=1 repeats=0"))

	h.Eventually(subscription).Should(HaveField("Pending", 0))
	tasks, err := os.ReadFile(handled)
	h.Expect(err).To(Succeed())
	change := func(eventType, row string) OmegaMatcher {
		return And(ContainSubstring(`"`+eventType+`"`), ContainSubstring(`"subject":"public.orders"`), ContainSubstring(row))
	}
	h.Expect(strings.Split(strings.TrimSpace(string(tasks)), "\n")).To(HaveExactElements(
		change("row.insert", `two\nlines, \"quoted\" \\ €`), change("row.insert", "id[integer]:2"), change("row.insert", "id[integer]:3"),
		change("row.update", "'paid'"), change("row.delete", "id[integer]:2"), change("row.delete", "id[integer]:3"),
	))
}
