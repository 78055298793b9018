package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

// Scripts read these lines by position, so what a later version adds comes at their end.
func TestListAndExplainKeepTheirReleasedLines(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"list --focus cy/stale-ack$": `\Ahub/cursor-idempotency/stale-ack  core  MUST  ack-monotonic  [^(\n]+\n\z`,
		"list --focus ^name-lookup$": `\Ahub/\S+ +recovery  MUST  name-lookup  .+ \(since 0\.2\)\n`,
		"explain ack-monotonic":      `\Aack-monotonic \(MUST, core\), spec/wake\.md line \d+\n`,
		"explain name-lookup":        `\Aname-lookup \(MUST, recovery\), spec/wake\.md line \d+ \(since 0\.2\)\n`,
	} {
		output, _ := inEmptyFolder(t, "conformance "+command)
		NewWithT(t).Expect(output).To(MatchRegexp(want), command)
	}
}
