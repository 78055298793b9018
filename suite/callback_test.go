package suite_test

import (
	"testing"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
)

// With an address of the user's, each push reaches its check through a relay, as it does from a hub on another machine.
func TestPushesPassThroughTheCallbackAddress(t *testing.T) {
	t.Parallel()
	reference := newReference(t, hub.Config{AllowPrivateTargets: true})
	expectAllPass(t, run(t, suite.Config{Hub: serve(t, reference), Callback: suite.Callback{Listen: "127.0.0.1:0"},
		Focus: "^hub/(push|push-failures|challenges|in-flight)/|^hub/states/.*challenge"}))
}
