package target_test

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	_ "github.com/onsi/ginkgo/v2" // by which the ginkgo command knows a suite

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/runner"
	"github.com/wakespec/wakespec/suite/target"
)

var config = runner.Config{Targets: map[spec.Profile]string{}}

func init() {
	for _, role := range references.TargetProfiles {
		flag.Func(string(role), "test this shell `command` as the "+string(role), func(command string) error {
			config.Targets[role] = command
			return nil
		})
	}
	flag.StringVar(&config.Hosted.URL, "receiver-url", "", "test the hosted receiver at this `URL`; not in parallel")
	flag.StringVar(&config.Callback.Listen, "callback-listen", "", "serve that receiver's hub on this `address`")
	flag.StringVar(&config.Callback.URL, "callback-url", "", "the `URL` by which it reaches -callback-listen")
	flag.StringVar(&config.SpecVersion, "spec-version", "", "test this `version`, and not the oldest with the profile")
	flag.DurationVar(&config.Slack, "slack", runner.DefaultSlack, "the deadline for what has to happen eventually")
}

func TestMain(m *testing.M) {
	target.RunProbeIfAsked()
	references.RunTargetIfAsked()
	os.Exit(m.Run())
}

func TestTarget(t *testing.T) {
	config := config
	ofReferences := len(config.Targets) == 0 && config.Hosted.URL == ""
	if config.Hosted.URL != "" {
		if config.Hosted.Key = os.Getenv("WAKE_RECEIVER_KEY"); config.Hosted.Key == "" {
			t.Fatal("-receiver-url needs WAKE_RECEIVER_KEY; see `conformance target --help`")
		}
	}
	if ofReferences {
		var err error
		if config.Targets, err = references.Targets(""); err != nil {
			t.Fatal(err)
		}
		inVersion := spec.Embedded().At(cmp.Or(config.SpecVersion, spec.Embedded().Version)).Profiles()
		maps.DeleteFunc(config.Targets, func(p spec.Profile, _ string) bool { return !slices.Contains(inVersion, p) })
	}
	runner.RunSpecs(t, "target", target.Specs, config, ofReferences)
}
