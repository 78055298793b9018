package wake

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestAnInterruptEndsTheWaitForStandardInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	root := rootCommand()
	root.SetIn(silent)
	root.SetArgs([]string{"emit", "a", "--data", "-", "--token", "unused"})
	if err := root.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStandardInputMayHaveAByteOrderMark(t *testing.T) {
	for _, saved := range []string{"\ufeff\"é\"", "\xff\xfe\"\x00\xe9\x00\"\x00", "\xfe\xff\x00\"\x00\xe9\x00\""} {
		cmd := emitCommand()
		cmd.SetContext(t.Context())
		cmd.SetIn(strings.NewReader(saved))
		if got, err := jsonArgument(cmd, "data", "-"); err != nil || string(got) != `"é"` {
			t.Errorf("%q gives %s, %v", saved, got, err)
		}
	}
}
