package suite_test

import (
	"fmt"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

func TestAHubThatMisstatesItsVersionsIsToldWhatWasIgnored(t *testing.T) {
	t.Parallel()
	g, reference := NewWithT(t), newReference(t, hub.Config{})
	stating := func(versions string) suite.Config {
		routes := http.NewServeMux()
		routes.Handle("/", reference)
		routes.Handle("/info", answering(200, fmt.Sprintf(`{%s,"profiles":["core","economics","history"]}`, versions)))
		return suite.Config{Hub: serve(t, routes), Focus: "idempotency/stale-ack$"}
	}
	for versions, note := range map[string]string{
		`"spec":"0.1","specs":[0.1,0.2]`: `"specs" is [0.1,0.2], and has to be a list of strings`,
		`"spec":"0.1","specs":"0.2"`:     `"specs" is "0.2", and has to be a list of strings`,
		`"spec":0.2`:                     `"spec" is 0.2, which was ignored`,
		`"spec":"0.1"`:                   "claim of history was ignored",
	} {
		config := stating(versions)
		result := run(t, config)
		g.Expect(result.Spec.Version).To(Equal("0.1"))
		g.Expect(result.Notes).To(ContainElement(ContainSubstring(note)))

		config.Profiles = []spec.Profile{spec.History}
		_, err := suite.Run(t.Context(), config)
		g.Expect(err).To(MatchError(And(ContainSubstring("does not state"), Not(ContainSubstring("--spec-version")))))
	}

	config := stating(`"spec":"0.1","specs":["0.1","0.2"]`)
	config.SpecVersion = "0.1"
	g.Expect(run(t, config).Notes).NotTo(ContainElement(ContainSubstring("ignored")))
}
