package wake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/watch"
	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	emitKeyVariable = "WAKE_EMIT_KEY"
	// emitURLVariable is how a run with --emit-key tells `wake emit` where its events go.
	emitURLVariable = "WAKE_EMIT_URL"
	highestMaxDepth = 1000
)

// handoffFlags let an agent hand work on.
type handoffFlags struct {
	emitKey  string
	maxDepth int
}

func (f *handoffFlags) addHandoffFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.emitKey, "emit-key", "",
		"let the agent run wake emit, within the emitter key that has this `token` (default $"+emitKeyVariable+")")
	cmd.Flags().IntVar(&f.maxDepth, "max-depth", agent.DefaultMaxDepth,
		"with --emit-key, stop a chain once work was handed on this many `times`")
}

func (f *handoffFlags) key() string { return flagOrEnv(f.emitKey, emitKeyVariable) }

func handoffFlagGiven(cmd *cobra.Command) bool {
	return cmd.Flags().Changed("emit-key") || cmd.Flags().Changed("max-depth")
}

// allowEmitting gives a the right to emit to hub, if there is a key.
func (f *handoffFlags) allowEmitting(cmd *cobra.Command, hub *client.Client, a *agent.Agent) error {
	switch {
	case f.key() == "" && handoffFlagGiven(cmd):
		return errors.New("handing work on needs an emitter key's token in --emit-key or " + emitKeyVariable)
	case f.key() == "":
		return nil
	case f.maxDepth < 1 || f.maxDepth > highestMaxDepth:
		return fmt.Errorf("--max-depth must be from 1 to %d", highestMaxDepth)
	}
	handoff := agent.Handoff{Hub: hub.WithToken(f.key()), MaxDepth: f.maxDepth}
	handoff.Log = log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	// This changes nothing, and tells the kinds of token apart. A hub that is down is waited for later.
	if _, err := handoff.Hub.Keys(ctx); watch.HasStatus(err, http.StatusUnauthorized) {
		return errors.New("the hub does not know the --emit-key: " +
			"make one with `wake key create emitter --source NAME --types TYPES`")
	} else if err == nil {
		handoff.Log.Print("warning: with this --emit-key the agent can emit any type, in anybody's name")
	}
	a.Handle = handoff.Around(a.Handle)
	return nil
}

// throughRun makes an emit inside a run with --emit-key go to that run's watcher, unless it has a token of its own.
func throughRun(s *session, event *client.Event, cause string) (inRun bool, err error) {
	address := flagOrEnv("", emitURLVariable)
	if address == "" || s.cmd.Flags().Changed("token") {
		if cause != "" {
			return false, errors.New("--cause is for a run of `wake watch --emit-key`, and does not go with --token")
		}
		return false, nil
	}
	if s.cmd.Flags().Changed("hub") {
		return false, errors.New("this run's events go to its watcher's hub: leave out --hub, or give a --token too")
	}
	relay, err := url.Parse(address)
	if err != nil || relay.User == nil {
		return false, errors.New(emitURLVariable + " is not what `wake watch --emit-key` set it to")
	}
	if cause != "" {
		name, _ := json.Marshal(cause)
		event.Extensions = map[string]json.RawMessage{"causationid": name}
	}
	s.Client, err = client.New("http://"+relay.Host, relay.User.Username())
	return true, err
}

// stoppedChain is what `wake emit --json` prints in place of a receipt.
type stoppedChain struct {
	Stopped string `json:"stopped"`
}
