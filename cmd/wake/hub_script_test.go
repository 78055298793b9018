package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestHubScripts(t *testing.T) {
	t.Parallel()
	// `hub ARGS...` starts a hub on a free port and sets HUB_URL.
	startHub := func(ts *testscript.TestScript, _ bool, args []string) {
		cmd := exec.Command("wake", append([]string{"hub", "--listen", "127.0.0.1:0"}, args...)...)
		cmd.Dir, cmd.Env = ts.MkAbs("."), cleanEnv(t, "XDG_CONFIG_HOME="+ts.MkAbs("config"), "XDG_DATA_HOME="+ts.MkAbs("data"))
		hub := startProcess(t, cmd)
		ts.Defer(hub.Kill)
		ts.Setenv("HUB_URL", hub.url())
	}
	// `capture NAME LABEL` sets NAME to the rest of the line of standard output that begins with LABEL.
	capture := func(ts *testscript.TestScript, _ bool, args []string) {
		for line := range strings.Lines(ts.ReadFile("stdout")) {
			if value, ok := strings.CutPrefix(line, args[1]); ok {
				ts.Setenv(args[0], strings.TrimSpace(value))
				return
			}
		}
		ts.Fatalf("no line begins with %q", args[1])
	}
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/hub",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"hub": startHub, "capture": capture},
		Setup: func(env *testscript.Env) error {
			env.Setenv("XDG_CONFIG_HOME", env.WorkDir+"/config")
			return nil
		},
	})
}
