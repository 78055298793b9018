package compat

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// The saved token is for the hub on this port. A test moves it to a port that is free.
const savedPort = "54321"

// The hub finds its database and its token where the release left them, and a client finds the same token.
func TestSavedOperatorToken(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		port := freePort(t)
		moveSavedToken(t, release, savedPort, port)
		check(t, os.MkdirAll(filepath.Join(release, "data", "wake"), 0o700))
		database := filepath.Join(release, "data", "wake", "hub.db")
		check(t, os.Rename(filepath.Join(release, "sqlite", "hub.db"), database))
		// The sample's webhook is due by the real clock, and this hub has a real network.
		h := startHub(t, database)
		ping := decode[client.Ping](t, read(t, release, "sqlite", "ping.json"))
		h.must("DELETE /subscriptions/"+ping.Subscription, "")
		h.stop()

		u := user{t: t, home: release}
		u.startUntil(ContainSubstring("listening on"), "wake", "hub", "--listen", "127.0.0.1:"+port)
		events := []string{"wake", "events", "--hub", "http://127.0.0.1:" + port, "--types", "task.*", "--json"}
		g := NewWithT(t)
		g.Expect(u.run(0, append(events, "--token", operatorToken)...)).To(ContainSubstring(missedTask))
		g.Expect(u.run(0, events...)).To(ContainSubstring(missedTask))
		u.run(1, append(events, "--token", "another-token")...)
	})
}

func freePort(t *testing.T) string {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer probe.Close()
	return strings.TrimPrefix(probe.Addr().String(), "127.0.0.1:")
}

func savedTokenFile(t *testing.T, home string) string {
	files, err := filepath.Glob(filepath.Join(home, "config", "wake", "hubs", "*"))
	check(t, err)
	NewWithT(t).Expect(files).To(HaveLen(1))
	return files[0]
}

func moveSavedToken(t *testing.T, home, fromPort, toPort string) {
	file := savedTokenFile(t, home)
	saved := read(t, file)
	check(t, os.Remove(file))
	folder, name := filepath.Split(file)
	write(t, folder+strings.Replace(name, fromPort, toPort, 1), strings.Replace(saved, ":"+fromPort, ":"+toPort, 1))
}

func recordOperatorToken(t *testing.T, release string) {
	port := freePort(t)
	u := user{t: t, home: release}
	listen := "127.0.0.1:" + port
	stop := u.startUntil(ContainSubstring("listening on"), "wake", "hub", "--db", "memory", "--listen", listen)
	stop()
	file := savedTokenFile(t, release)
	saved := read(t, file)
	write(t, file, strings.Replace(saved, decode[struct{ Token string }](t, saved).Token, operatorToken, 1))
	moveSavedToken(t, release, port, savedPort)
}

// missedTask is in the event that came after the sample's watcher had stopped.
const missedTask = "missed by the watcher"

func watchCommand() []string {
	return []string{"wake", "watch", "--echo", "--hub", hubURL, "--name", "sample", "--types", "task.*,chore.*"}
}

// The watcher is given no token, so it can get the event only by the subscription and the token that it saved.
func TestWatcherResumes(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		h := startHub(t, filepath.Join(release, "sqlite", "hub.db"))
		user{t: t, home: release, proxy: h.url}.startUntil(ContainSubstring(missedTask), watchCommand()...)
	})
}

// The name is the hub's for one list of types, and part of a longer name for the other.
func TestWatcherMovesToAFreshHome(t *testing.T) {
	eachLaterRelease(t, func(t *testing.T, release string) {
		h := startHub(t, filepath.Join(release, "sqlite", "hub.db"))
		for _, command := range [][]string{watchCommand(), namesakeCommand()} {
			u := user{t: t, home: t.TempDir(), proxy: h.url}
			u.startUntil(ContainSubstring(missedTask), append(command, "--token", operatorToken)...)
		}
	})
}

func namesakeCommand() []string {
	return []string{"wake", "watch", "--echo", "--hub", hubURL, "--name", "sample", "--types", "task.created"}
}

func recordWatcher(h *testHub, release string) {
	u := user{t: h.t, home: release, proxy: h.url}
	for _, command := range [][]string{watchCommand(), namesakeCommand()} {
		stop := u.startUntil(ContainSubstring("watching subscription"), append(command, "--token", operatorToken)...)
		stop()
	}
}
