package wake

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/watch"
)

// watchOptions add what only the command line knows.
type watchOptions struct {
	watch.Options
	hub     *hubFlags
	agent   *agentFlags
	command string
}

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:  "watch --echo | --claude | --codex | --bb | --exec CMD | --cmd CMD [flags] [-- agent arguments]",
		Args: onlyAfterDash,
	}
	o := &watchOptions{hub: addHubFlags(cmd).withCACert(cmd), agent: addAgentFlags(cmd)}
	o.RunTimeout = 30 * time.Minute
	flags := cmd.Flags()
	flags.StringVar(&o.command, "cmd", "",
		"run this shell `command`, which gets the ping and reads and acks by itself (default $WAKE_CMD)")
	flags.StringVar(&o.Sub, "sub", "",
		"watch the subscription with this `id` (default $SUB_ID, or one that wake creates and remembers)")
	flags.Var((*patternList)(&o.Types), "types", "subscribe to these event types only; a * at the end matches a prefix")
	flags.StringVar(&o.Name, "name", "",
		"find or create the subscription with this `name`, which the same key can take over on another machine")
	flags.StringVar(&o.Listen, "listen", "", "take pushes at /wake on this `address` (default $WAKE_LISTEN)")
	flags.StringVar(&o.URL, "url", "",
		"the `URL` at which the hub reaches --listen, if that is behind a proxy or a tunnel")
	flags.BoolVar(&o.Once, "once", false,
		"for cron and CI: ask the hub once, run the agent if a wake is due, and exit")
	flags.Var((*longDuration)(&o.RunTimeout), "timeout", "stop a run of the agent after this long")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		if err := o.complete(cmd); err != nil {
			return err
		}
		ctx, stop := untilHangup(cmd.Context())
		defer stop()
		stopWritingWith(ctx, cmd)
		o.Log = log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
		hadToken := o.hub.hasToken()
		err := o.run(ctx, cmd, arguments)
		if !hadToken && watch.HasStatus(err, http.StatusUnauthorized) && o.hub.hasToken() {
			// The hub started for the first time, and saved its token, while the watcher waited for it.
			err = o.run(ctx, cmd, arguments)
		}
		if ctx.Err() != nil && !o.Once {
			return nil
		}
		return err
	}
	return cmd
}

// complete fills in what the environment gives, and refuses settings that contradict each other.
func (o *watchOptions) complete(cmd *cobra.Command) error {
	o.Sub = flagOrEnv(o.Sub, "SUB_ID")
	o.Listen, o.Secret = flagOrEnv(o.Listen, "WAKE_LISTEN"), flagOrEnv("", "WAKE_SECRET")
	if o.agent.chosen() == 0 {
		o.command = flagOrEnv(o.command, "WAKE_CMD")
	}
	if text := flagOrEnv("", "WAIT_TIMEOUT_S"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds >= 0.001 && seconds <= 86400 || seconds == 0 && o.Once) {
			return fmt.Errorf("WAIT_TIMEOUT_S must be a number of seconds above 0 and up to 86400, "+
				"or 0 with --once, not %q", text)
		}
		o.WaitTimeout = time.Duration(durationOf(seconds))
	}
	slices.Sort(o.Types)
	o.Types = slices.Compact(o.Types)

	switch {
	case o.command == "" && o.agent.chosen() != 1, o.command != "" && o.agent.chosen() != 0:
		return errors.New("choose one agent: --echo, --claude, --codex, --bb, --exec CMD or --cmd CMD")
	case o.command != "" && (o.agent.instructions != "" || o.agent.triage != "" || o.agent.batch != 0):
		return errors.New("--instructions, --triage and --batch do not apply to --cmd, which reads its own events; " +
			"did you mean --exec?")
	case o.command != "" && o.agent.oneByOne:
		return errors.New("--one-by-one does not apply to --cmd, which reads its own events; did you mean --exec?")
	case o.command != "" && handoffFlagGiven(cmd):
		return errors.New("--emit-key and --max-depth do not apply to --cmd, which reads its own events; " +
			"did you mean --exec?")
	case o.Sub != "" && (len(o.Types) > 0 || o.Name != ""):
		return errors.New("--types and --name are for a subscription that wake creates; leave them out, " +
			"or leave out --sub and SUB_ID")
	case o.URL != "" && o.Listen == "":
		return errors.New("--url needs --listen")
	case o.Once && o.Listen != "":
		return errors.New("--once polls, so leave out --listen and WAKE_LISTEN")
	case o.RunTimeout <= 0:
		return errors.New("--timeout must be above 0")
	}
	return nil
}

// run checks the agent before it calls the hub, so that a mistake in it leaves no subscription behind.
func (o *watchOptions) run(ctx context.Context, cmd *cobra.Command, arguments []string) (err error) {
	if o.Owner, o.Token, err = o.hub.connect(); err != nil {
		return err
	}
	if err := o.hub.passOnCACert(); err != nil {
		return err
	}
	o.Withheld = append(secretsInEnvironment(), o.Token, o.Secret)
	if o.command != "" {
		o.Command = withArguments(o.command, arguments)
		err = findProgram("--cmd", o.command)
	} else {
		o.Agent, err = o.agent.build(cmd, o.Owner, arguments, o.Withheld...)
	}
	if err != nil {
		return err
	}
	return o.Run(ctx, cmd.OutOrStdout())
}
