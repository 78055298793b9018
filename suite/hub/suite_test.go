package hub_test

import (
	"flag"
	"os"
	"testing"

	_ "github.com/onsi/ginkgo/v2" // by which the ginkgo command knows a suite

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/suite/hub"
	"github.com/wakespec/wakespec/suite/internal/runner"
)

var config runner.Config

func init() {
	flag.StringVar(&config.Hub.URL, "hub", "", "test the hub at this `URL`, with the operator's token from WAKE_TOKEN")
	flag.StringVar(&config.Restart, "restart", "", "test durability with this `command`, which kills the hub")
	flag.StringVar(&config.SpecVersion, "spec-version", "", "test this `version`, and not the newest that the hub states")
	flag.DurationVar(&config.Slack, "slack", runner.DefaultSlack, "the deadline for what has to happen eventually")
	flag.BoolVar(&config.Long, "long", false, "also run the specs that take up to two minutes")
}

func TestHub(t *testing.T) {
	config := config
	config.Hub.Token = os.Getenv("WAKE_TOKEN")
	ofReference := config.Hub.URL == ""
	if ofReference {
		url, token, stop, err := references.StartHub()
		if err != nil {
			t.Fatal(err)
		}
		defer stop()
		config.Hub = runner.Hub{URL: url, Token: token}
	}
	runner.RunSpecs(t, "hub", hub.Specs, config, ofReference)
}
