// Package consumer is somebody else's module with a hub. The environment chooses a fault and a baseline.
package consumer

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/suitetest"
)

func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	h, err := hub.New(hub.Config{OperatorToken: "the-operators-own-long-token", AllowPrivateTargets: true})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if os.Getenv("FAULT") != "" {
			w = wrongStatus{w}
		}
		h.ServeHTTP(w, r)
	}))
	defer server.Close()
	defer h.Close()

	config := suite.Config{Hub: suite.Hub{URL: server.URL, Token: "the-operators-own-long-token"}}
	if baseline := os.Getenv("BASELINE"); baseline != "" {
		suitetest.RunWithBaseline(t, config, baseline)
	} else {
		t.Log("checks run:", len(suitetest.Run(t, config).Checks))
	}
}

type wrongStatus struct{ http.ResponseWriter }

func (w wrongStatus) WriteHeader(status int) {
	if status == http.StatusBadRequest {
		status = http.StatusConflict
	}
	w.ResponseWriter.WriteHeader(status)
}
