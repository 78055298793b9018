package wake

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

// require fails where the hub lacks a profile, whose routes would only answer as for an unknown subscription.
func (s session) require(profile, what string) error {
	offered, err := s.Offers(s.cmd.Context(), profile)
	if err == nil && !offered {
		err = fmt.Errorf("%s needs the %s profile, which came with version 0.2 of the standard; this hub lacks it",
			what, profile)
	}
	return err
}

// subStartFlags name a new subscription, and say where it begins.
type subStartFlags struct{ from, name, after, since string }

func addSubStartFlags(cmd *cobra.Command) *subStartFlags {
	f, flags := &subStartFlags{}, cmd.Flags()
	flags.StringVar(&f.from, "from", "", "head for new events only (the default), or start for the whole log")
	flags.StringVar(&f.after, "after", "", "begin after this `cursor`")
	flags.StringVar(&f.since, "since", "",
		"begin with the events that reached the hub from this `time` on: RFC 3339, a date, or a duration ago")
	flags.StringVar(&f.name, "name", "", "a `name` by which the same key finds it again, as with wake watch --name")
	cmd.MarkFlagsMutuallyExclusive("from", "after", "since")
	return f
}

func (f *subStartFlags) request(s session) (request client.NewSubscription, err error) {
	needRecovery := []string{"name", "after", "since"}
	if err := cmdline.RefuseEmpty(s.cmd.Flags(), needRecovery...); err != nil {
		return request, err
	}
	request = client.NewSubscription{From: f.from, Name: f.name, After: client.Cursor(f.after)}
	if f.since != "" {
		if request.Since, err = parseSince(f.since, time.Now()); err != nil {
			return request, err
		}
	}
	if i := slices.IndexFunc(needRecovery, s.cmd.Flags().Changed); i >= 0 {
		err = s.require("recovery", "--"+needRecovery[i])
	}
	return request, err
}

// parseSince reads a time, a date in the zone of now, or a duration before now.
func parseSince(text string, now time.Time) (time.Time, error) {
	bad := fmt.Errorf("--since %q is not like 2026-01-05T09:30:00Z, 2026-01-05 or 2h", text)
	text = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), " ago"))
	// A year or a Unix time would pass for so many seconds ago.
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return time.Time{}, bad
	}
	var ago longDuration
	if ago.Set(text) == nil {
		return now.Add(-time.Duration(ago)).UTC(), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		at, err := time.ParseInLocation(layout, strings.ToUpper(text), now.Location())
		// The zero time would not be sent, and a year of five digits cannot be.
		if at = at.UTC(); err == nil && at.Year() > 1 && at.Year() <= 9999 {
			return at, nil
		}
	}
	return time.Time{}, bad
}

func (s session) subscribe(request client.NewSubscription) error {
	sub, err := s.Subscribe(s.cmd.Context(), request)
	if refusal, refused := errors.AsType[*client.Error](err); refused && refusal.Oldest != "" {
		return fmt.Errorf("%w\nTo begin with the oldest event that it has, use --from start", err)
	}
	if sub.Repeat {
		s.note("a subscription has this name already, and was left as it is; `%s` gives it a new token",
			s.subCommandLine("rotate", sub.ID))
	}
	return s.showSubscription(sub, err)
}

func pauseSubscription(s session) error {
	if err := s.require("recovery", "`wake sub pause`"); err != nil {
		return err
	}
	return s.showSubscription(s.Pause(s.cmd.Context(), s.args[0]))
}

func isPaused(sub client.Subscription) bool {
	return sub.Parked != nil && sub.Parked.Reason == "paused"
}

func subRetryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry ID SEQ --echo | --claude | --codex | --bb | --exec CMD [flags] [-- agent arguments]",
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash != 2 && (dash >= 0 || len(args) != 2) {
			return errors.New("usage: " + cmd.UseLine())
		}
		return nil
	}
	flags, timeout := addAgentFlags(cmd), longDuration(30*time.Minute)
	cmd.Flags().Var(&timeout, "timeout", "stop the agent after this long")
	return callsHub(cmd, func(s session) error {
		switch {
		case flags.chosen() != 1:
			return errors.New("choose one of --echo, --claude, --codex, --bb and --exec")
		case timeout <= 0:
			return errors.New("--timeout must be above 0")
		}
		return s.retry(flags, time.Duration(timeout))
	})
}

// retried is the result of a dead letter that the agent has handled.
type retried struct {
	Seq      client.Cursor `json:"seq"`
	Event    string        `json:"event"`
	Resolved bool          `json:"resolved"`
}

func (s session) retry(flags *agentFlags, timeout time.Duration) error {
	ctx, stop := untilHangup(s.cmd.Context())
	defer stop()
	id, seq := s.args[0], client.Cursor(s.args[1])
	_, token, err := s.hub.resolve()
	if err = errors.Join(err, s.hub.passOnCACert()); err != nil {
		return err
	}
	a, err := flags.build(s.cmd, s.Client, s.args[2:], append(secretsInEnvironment(), token)...)
	if err != nil {
		return err
	}
	event, err := s.deadLetter(id, seq)
	if err != nil {
		return err
	}
	canResolve, err := s.Offers(ctx, "recovery")
	if err != nil {
		return err
	}

	a.Subscription, a.Timeout = id, timeout
	if err := a.Retry(ctx, event); err != nil {
		return fmt.Errorf("event %s stays a dead letter: %w", event.ID, err)
	}
	result := retried{seq, event.ID, canResolve}
	if !canResolve {
		s.note("this hub lacks the recovery profile, so the event stays on its list of dead letters")
		return s.print(result, []string{"handled event " + event.ID})
	}
	if err := s.Resolve(ctx, id, seq); err != nil {
		return fmt.Errorf("the agent handled event %s, but it is still listed as a dead letter, "+
			"which only the subscription's owner or the operator can change: %w", event.ID, err)
	}
	return s.print(result, []string{"handled event " + event.ID + ", and resolved its dead letter"})
}

func (s session) deadLetter(id string, seq client.Cursor) (client.Event, error) {
	letters, err := s.DeadLetters(s.cmd.Context(), id)
	if err != nil {
		return client.Event{}, err
	}
	i := slices.IndexFunc(letters, func(l client.DeadLetter) bool { return l.Event.Seq == seq })
	if i < 0 {
		return client.Event{}, fmt.Errorf("no dead letter has the seq %s; `%s` lists them",
			textsafe.ShellWord(string(seq)), s.subCommandLine("dead-letters", id))
	}
	return letters[i].Event, nil
}
