package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/child"
)

// stopGrace is how long an agent has between SIGTERM and SIGKILL.
const stopGrace = 5 * time.Second

// Command is an agent that runs a shell command, with the ping in WAKE_PING and on standard input, and token,
// which has to be the subscription's own, in WAKE_TOKEN. No variable that holds one of withheld reaches it.
func Command(line, token string, withheld ...string) Agent {
	return func(ctx context.Context, ping client.Ping) error {
		text, err := json.Marshal(ping)
		if err != nil {
			return err
		}
		cmd := procgroup.Shell(line)
		cmd.Env = append(child.Environment(withheld...), "WAKE_PING="+string(text))
		if token != "" {
			cmd.Env = append(cmd.Env, "WAKE_TOKEN="+token)
		}
		return child.Run(ctx, cmd, append(text, '\n'), stopGrace)
	}
}

// run runs the agent within its time limit, and keeps the lease meanwhile.
func (w *Watcher) run(ctx context.Context, ping client.Ping, before status) error {
	limit := cmp.Or(w.RunTimeout, defaultRunTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("stopped at the time limit of %s", limit))
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer cancel()
	noLease := before.err == nil && before.LeaseS == 0
	if ping.Wake != "" && !noLease {
		renewing.Go(func() { w.keepLease(ctx, ping.Wake, before) })
	}
	return w.Agent(ctx, ping)
}
