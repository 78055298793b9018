package wake

import (
	"context"
	"errors"
	"io"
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
