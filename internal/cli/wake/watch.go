package wake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

// watchOptions are the settings of `wake watch`, from its flags and then from the protocol's environment.
type watchOptions struct {
	hub                     *hubFlags
	agent                   *agentFlags
	command, sub, name      string
	types                   []string
	listen, url, secret     string
	waitTimeout, runTimeout time.Duration
	log                     *log.Logger
}

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch --echo | --claude | --codex | --exec CMD | --cmd CMD [flags] [-- agent arguments]",
		Short: "Sleep until events arrive, then run an agent",
		Long: "Sleep until events arrive, then run an agent.\n\n" +
			"Without --sub it creates a subscription and remembers it, so that a restart goes on where it stopped.\n" +
			"It long-polls and needs no open port; with --listen it takes signed pushes instead.\n" +
			"The environment of a wake target is enough to run it: HUB_URL, SUB_ID, WAKE_TOKEN, WAKE_CMD and\n" +
			"WAIT_TIMEOUT_S, and for push WAKE_LISTEN and WAKE_SECRET.",
		Example: "  wake watch --echo\n" +
			"  wake watch --claude --types 'ci.*' --instructions 'Say why the build failed.' -- --tools Read,Grep",
		Args: onlyAfterDash,
	}
	o := &watchOptions{hub: addHubFlags(cmd), agent: addAgentFlags(cmd), runTimeout: 30 * time.Minute}
	flags := cmd.Flags()
	flags.StringVar(&o.command, "cmd", "", "run this shell `command`, which gets the ping and reads and acks by itself (default $WAKE_CMD)")
	flags.StringVar(&o.sub, "sub", "", "watch the subscription with this `id` (default $SUB_ID, or one that wake creates and remembers)")
	flags.Var((*patternList)(&o.types), "types", "subscribe to these event types only; a * at the end matches a prefix")
	flags.StringVar(&o.name, "name", "", "remember the subscription under this `name`, to give each of several agents its own")
	flags.StringVar(&o.listen, "listen", "", "take pushes at /wake on this `address` (default $WAKE_LISTEN)")
	flags.StringVar(&o.url, "url", "", "the `URL` at which the hub reaches --listen, if that is behind a proxy or a tunnel")
	flags.Var((*longDuration)(&o.runTimeout), "timeout", "stop a run of the agent after this long")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		if err := o.complete(); err != nil {
			return err
		}
		o.log = log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
		ctx, stop := untilHangup(cmd.Context())
		defer stop()
		hadToken := o.hub.hasToken()
		err := o.watch(ctx, cmd, arguments)
		if !hadToken && hasStatus(err, http.StatusUnauthorized) && o.hub.hasToken() {
			// The hub started for the first time, and saved its token, while the watcher waited for it.
			err = o.watch(ctx, cmd, arguments)
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	return cmd
}

// complete fills in what the environment gives, and refuses settings that contradict each other.
func (o *watchOptions) complete() error {
	o.sub, o.listen, o.secret = flagOrEnv(o.sub, "SUB_ID"), flagOrEnv(o.listen, "WAKE_LISTEN"), flagOrEnv("", "WAKE_SECRET")
	if o.agent.chosen() == 0 {
		o.command = flagOrEnv(o.command, "WAKE_CMD")
	}
	if text := flagOrEnv("", "WAIT_TIMEOUT_S"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds >= 0.001 && seconds <= 86400) {
			return fmt.Errorf("WAIT_TIMEOUT_S must be a number of seconds above 0 and up to 86400, not %q", text)
		}
		o.waitTimeout = time.Duration(seconds * float64(time.Second))
	}
	slices.Sort(o.types)
	o.types = slices.Compact(o.types)

	switch {
	case o.command == "" && o.agent.chosen() != 1, o.command != "" && o.agent.chosen() != 0:
		return errors.New("choose one agent: --echo, --claude, --codex, --exec CMD or --cmd CMD")
	case o.command != "" && (o.agent.instructions != "" || o.agent.triage != "" || o.agent.batch != 0):
		return errors.New("--instructions, --triage and --batch do not apply to --cmd, which reads its own events; did you mean --exec?")
	case o.sub != "" && (len(o.types) > 0 || o.name != ""):
		return errors.New("--types and --name are for a subscription that wake creates; leave them out, or leave out --sub and SUB_ID")
	case o.url != "" && o.listen == "":
		return errors.New("--url needs --listen")
	case o.runTimeout <= 0:
		return errors.New("--timeout must be above 0")
	}
	return nil
}

func (o *watchOptions) watch(ctx context.Context, cmd *cobra.Command, arguments []string) error {
	hubURL, givenToken, err := o.hub.resolve()
	if err != nil {
		return err
	}
	owner, err := client.New(hubURL, givenToken)
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// HTTP/2 would go on using a connection that died while the laptop slept.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	owner.Transport = transport

	// The agent is checked first, so that a mistake in it leaves no subscription behind.
	w := &watcher.Watcher{WaitTimeout: o.waitTimeout, RunTimeout: o.runTimeout, Log: o.log}
	withheld := append(secretsInEnvironment(), givenToken, o.secret)
	if o.command != "" {
		err = findProgram("--cmd", o.command)
	} else if builtIn, buildErr := o.agent.build(cmd, arguments, withheld...); buildErr != nil {
		err = buildErr
	} else {
		w.Agent = func(ctx context.Context, _ client.Ping) error {
			builtIn.Hub, builtIn.Subscription = w.Hub, w.Subscription
			return builtIn.Run(ctx)
		}
	}
	if err != nil {
		return err
	}

	var agentToken string
	if o.sub == "" {
		remembered, unlock, err := o.remember(ctx, owner)
		if err != nil {
			return err
		}
		defer unlock()
		w.Hub, w.Subscription, agentToken = owner.WithToken(cmp.Or(remembered.Token, givenToken)), remembered.ID, remembered.Token
	} else {
		w.Hub, w.Subscription = owner, o.sub
		if o.command != "" {
			if agentToken, err = o.tokenForCommand(ctx, owner, givenToken); err != nil {
				return err
			}
		}
	}
	if o.command != "" {
		w.Agent = watcher.Command(withArguments(o.command, arguments), agentToken, withheld...)
	}

	if o.listen != "" {
		return o.receive(ctx, cmd, w, owner)
	}
	o.announce(w)
	return w.Poll(ctx)
}

func (o *watchOptions) announce(w *watcher.Watcher) {
	o.log.Print(textsafe.Line(fmt.Sprintf("watching subscription %s on %s", w.Subscription, w.Hub.URL())))
}

// tokenForCommand returns the given token if it is the subscription's own, which alone an agent may have.
// Tokens do not say what they are, but only a wider one may list subscriptions.
func (o *watchOptions) tokenForCommand(ctx context.Context, hub *client.Client, token string) (string, error) {
	if token == "" {
		return "", nil
	}
	_, err := untilAnswered(ctx, o.log, hub.Subscriptions)
	if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound) {
		return token, nil
	} else if err != nil {
		return "", fmt.Errorf("find out whether the token is the subscription's own: %w", err)
	}
	if _, err := untilAnswered(ctx, o.log, hub.WithToken("").Subscriptions); err == nil {
		return "", nil // an open hub
	}
	return "", fmt.Errorf("this token can do more than subscription %s needs, so --cmd may not have it.\n"+
		"Give the subscription's own token in WAKE_TOKEN (`%s` makes a new one), or use --exec, whose program needs none",
		o.sub, textsafe.ShellCommand("wake", "sub", "rotate", "--hub", hub.URL(), o.sub))
}

// untilAnswered repeats a request while the hub is out of reach or busy, as it may be when a machine starts.
func untilAnswered[T any](ctx context.Context, logger *log.Logger, request func(context.Context) (T, error)) (T, error) {
	for failures := 1; ; failures++ {
		result, err := request(ctx)
		pause := watcher.Backoff(failures)
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			if refusal.Status != http.StatusTooManyRequests && refusal.Status < http.StatusInternalServerError {
				return result, err
			}
			pause = max(pause, refusal.RetryAfter)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, client.ErrUnreadable) {
			return result, err
		}
		logger.Printf("%s (trying again in %s)", textsafe.Lines(explain(err)), pause.Round(100*time.Millisecond))
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(pause):
		}
	}
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains(statuses, refusal.Status)
}
