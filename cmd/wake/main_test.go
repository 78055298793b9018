package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/suite"
)

// TestMain puts this test binary on PATH under each command's name.
func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	testscript.Main(stopsPostgres{m}, map[string]func(){
		"wake": main, "two-replicas": twoReplicas, "commenting-agent": commentingAgent, "idle-server": idleServer,
	})
}

type stopsPostgres struct{ *testing.M }

func (m stopsPostgres) Run() int {
	defer pgtest.Stop()
	return m.M.Run()
}
