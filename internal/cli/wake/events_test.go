package wake

import (
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
)

func TestEmitWarnsOfASourceThatTheSDKsCannotRead(t *testing.T) {
	g := NewWithT(t)
	const token = "operator-token-of-the-test-hub"
	reference, err := hub.New(hub.Config{OperatorToken: token})
	g.Expect(err).To(Succeed())
	defer reference.Close()
	server := httptest.NewServer(reference)
	defer server.Close()
	warnings := func(source string) string {
		var stderr strings.Builder
		root := rootCommand()
		root.SetOut(io.Discard)
		root.SetErr(&stderr)
		root.SetArgs([]string{"emit", "t", "--source", source, "--hub", server.URL, "--token", token})
		g.Expect(root.ExecuteContext(t.Context())).To(Succeed())
		return stderr.String()
	}
	g.Expect(warnings("100%")).To(HavePrefix(`warning: the source "100%" is no URI reference`))
	g.Expect(warnings("100%25")).To(BeEmpty())
}
