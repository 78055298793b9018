package main

import (
	"flag"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/suite"
)

// TestMain puts this test binary on PATH under each command's name.
func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	// Most tests wait for processes, so more of them fit than there are processors.
	_ = flag.Set("test.parallel", "4")
	testscript.Main(stopsPostgres{m}, map[string]func(){
		"wake": main, "two-replicas": twoReplicas, "commenting-agent": commentingAgent, "idle-server": idleServer,
	})
}

type stopsPostgres struct{ *testing.M }

func (m stopsPostgres) Run() int {
	defer pgtest.Stop()
	return m.M.Run()
}
