//go:build unix

package main

import (
	"net"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestAHostedReceiverIsConfiguredAndTestedByAScript(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const script = `
		certify() { conformance target --receiver-url "http://$WAKE_LISTEN/wake" --callback-listen "$SUITE" "$@"; }
		certify --print-config >receiver.env || exit
		env $(cat receiver.env) conformance reference-target receiver >/dev/null 2>&1 &
		certify --receiver-wait 1m --focus 'receiver-(runs|stdin)$'
		status=$?
		kill $!
		exit $status`
	output, status := inEmptyFolder(t, script, "WAKE_RECEIVER_KEY=the key of this very test",
		"WAKE_LISTEN="+freeAddress(t), "SUITE="+freeAddress(t), "WAKE_CMD=conformance reference-target agent")
	g.Expect(status).To(BeZero(), output)
	// Deployed receivers have what a key gives, so that never changes.
	g.Expect(output).To(ContainSubstring("SUB_ID=sub_81e79e5bf6d234e4\n"))
	g.Expect(output).To(ContainSubstring("2 passed, 1 not applicable"))
	g.Expect(output).NotTo(MatchRegexp("tok_|whsec_"))
}

func TestAHostedRunThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	url := "--receiver-url http://" + freeAddress(t) + "/wake "
	const key = "WAKE_RECEIVER_KEY=0123456789abcdef "
	for _, c := range []struct{ variables, flags, want string }{
		{"", "--receiver-url ftp://127.0.0.1", "not an http:// or https:// URL"},
		{"", "--agent true --print-config", "--print-config needs --receiver-url"},
		{"", url + "--agent true", "by itself"},
		{"", url + "--parallel 2", "one at a time"},
		{"", url + "--spec-version 0.1", "came with version 0.2"},
		{"", url + "--print-config", "needs a secret in WAKE_RECEIVER_KEY"},
		{"", url + "--receiver-wait 1ms", "WAKE_SECRET=whsec_"},
		{"", url + "--receiver-wait 1ms", "did not answer within"},
		{key, url, "a fixed port"},
		{key, url + "--print-config --callback-listen :8790", "--callback-url"},
		{"WAKE_RECEIVER_KEY=short ", url, "16 to 1024 bytes"},
	} {
		output, status := inEmptyFolder(t, c.variables+"conformance target "+c.flags, "WAKE_RECEIVER_KEY=")
		if status != 2 || !strings.Contains(output, c.want) {
			t.Errorf("%s: want status 2 and %q, got %d:\n%s", c.flags, c.want, status, output)
		}
	}
}
