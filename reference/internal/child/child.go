// Package child runs the programs that the watcher and the agent start.
package child

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/keeper"
	"github.com/wakespec/wakespec/internal/procgroup"
)

// Run runs cmd with input on its standard input, which it then closes. When cmd exits or ctx ends, it stops
// cmd's whole process group, and on Linux every other descendant, by force after grace.
func Run(ctx context.Context, cmd *exec.Cmd, input []byte, grace time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	cmd.Stdin = bytes.NewReader(input)
	if cmd.Stdout == nil {
		cmd.Stdout = os.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	cmd.WaitDelay = 2 * time.Second
	stopLimit, release, err := keeper.Wrap(cmd, grace)
	if err != nil {
		return err
	}
	defer release()
	group, err := procgroup.Start(cmd)
	if err != nil {
		return err
	}
	defer group.Stop(stopLimit)
	select {
	case <-ctx.Done():
		// Whatever status a stopped program gives, it has not finished its work.
		return context.Cause(ctx)
	case <-group.Done():
	}
	// ErrWaitDelay is a clean exit that left a background process holding a pipe.
	if err := group.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// minSecretLength keeps a token such as "test" from matching inside unrelated variables.
const minSecretLength = 16

// Environment returns this process's environment without the protocol's credentials, and without any variable
// that holds one of secrets under another name. It marks the program as part of a run.
func Environment(secrets ...string) []string {
	kept := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		if name == "WAKE_TOKEN" || name == "WAKE_SECRET" || name == "WAKE_PING" {
			return true
		}
		return slices.ContainsFunc(secrets, func(secret string) bool {
			return secret != "" && value == secret || len(secret) >= minSecretLength && strings.Contains(value, secret)
		})
	})
	return append(kept, keeper.Variable+"=1")
}
