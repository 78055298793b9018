package wake

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

func subCommand() *cobra.Command {
	return commandGroup("sub", "Manage subscriptions",
		subCreateCommand(),
		plainCommand("list", "List the subscriptions", listSubscriptions),
		plainCommand("show ID", "Show a subscription, without waking it", func(s session) error {
			return s.showSubscription(s.Subscription(s.cmd.Context(), s.args[0]))
		}),
		subSetCommand(),
		plainCommand("resume ID", "Make a parked subscription active", func(s session) error {
			return s.showSubscription(s.Resume(s.cmd.Context(), s.args[0]))
		}),
		subSkipCommand(),
		plainCommand("dead-letters ID", "List the events that were skipped", listDeadLetters),
		plainCommand("rotate ID", "Revoke a subscription's token and print a new one", func(s session) error {
			token, err := s.RotateToken(s.cmd.Context(), s.args[0])
			if err != nil {
				return err
			}
			return s.print(struct {
				Token string `json:"token"`
			}{token}, []string{token})
		}),
		plainCommand("delete ID", "Delete a subscription and its dead letters", func(s session) error {
			if err := s.Unsubscribe(s.cmd.Context(), s.args[0]); err != nil {
				return err
			}
			return s.print(removal{s.args[0]}, []string{"deleted " + s.args[0]})
		}),
	)
}

func subCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a subscription and print its token, once",
		Example: `  wake sub create --types 'task.*' --batch-window 5s --budget 20/1h
  wake sub create --types payment.made --where '/data/amount gt 1000'`,
	}
	from := cmd.Flags().String("from", "", "head for new events only (the default), or start for the whole log")
	filterFlags, settingFlags := addSubFilterFlags(cmd), addSubSettingFlags(cmd)
	return callsHub(cmd, func(s session) error {
		filter, filterErr := filterFlags.filter(cmd)
		settings, settingsErr := settingFlags.settings(cmd)
		if err := errors.Join(filterErr, settingsErr); err != nil {
			return err
		}
		request := client.NewSubscription{Filter: filter, From: *from, Settings: settings}
		return s.showSubscription(s.Subscribe(cmd.Context(), request))
	})
}

func subSetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set ID", Short: "Change a subscription's limits or delivery",
		Example: "  wake sub set ID --min-interval 5m --budget none"}
	flags := addSubSettingFlags(cmd)
	return callsHub(cmd, func(s session) error {
		settings, err := flags.settings(cmd)
		if err != nil {
			return err
		}
		if settings == (client.Settings{}) {
			return errors.New("nothing to change (see `wake sub set --help`)")
		}
		return s.showSubscription(s.Patch(cmd.Context(), s.args[0], settings))
	})
}

func subSkipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip ID [SEQ]",
		Short: "Move past the oldest pending event, and keep it as a dead letter",
		Long: `Move past the oldest pending event, and keep it as a dead letter.
SEQ names that event, and makes the command safe to repeat. Without it, the subscription
has to be parked, and the event that blocks it is skipped.`,
	}
	reason := cmd.Flags().String("reason", "", "why, for the list of dead letters")
	return callsHub(cmd, func(s session) error {
		id := s.args[0]
		if len(s.args) == 2 {
			return s.showSubscription(s.Skip(cmd.Context(), id, client.Cursor(s.args[1]), *reason))
		}
		sub, err := s.Subscription(cmd.Context(), id)
		if err != nil {
			return err
		}
		if sub.Parked == nil || sub.Parked.Blocking == nil {
			return fmt.Errorf("no event blocks this subscription; name the one to skip, "+
				"which `wake events --limit 1 --sub %s` shows", textsafe.ShellWord(id))
		}
		s.note("skipping event %s at seq %s", sub.Parked.Blocking.ID, sub.Parked.Blocking.Seq)
		return s.showSubscription(s.Skip(cmd.Context(), id, sub.Parked.Blocking.Seq, *reason))
	})
}

func listSubscriptions(s session) error {
	subs, err := s.Subscriptions(s.cmd.Context())
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "STATE", "PENDING", "CURSOR", "DELIVERY", "FILTER"}}
	for _, sub := range subs {
		mode := cmp.Or(sub.Delivery, &client.Delivery{Mode: "poll"}).Mode
		rows = append(rows, []string{sub.ID, stateText(sub), pendingText(sub), string(sub.Cursor), mode,
			textsafe.Cut(filterText(sub.Filter), 100)})
	}
	return s.print(subs, rows...)
}

func listDeadLetters(s session) error {
	letters, err := s.DeadLetters(s.cmd.Context(), s.args[0])
	if err != nil {
		return err
	}
	rows := [][]string{{"SEQ", "EVENT", "TYPE", "SKIPPED", "BY", "REASON"}}
	for _, l := range letters {
		rows = append(rows,
			[]string{string(l.Event.Seq), l.Event.ID, l.Event.Type, l.SkippedAt.Format(time.RFC3339), l.By, l.Reason})
	}
	return s.print(letters, rows...)
}

func (s session) showSubscription(sub client.Subscription, err error) error {
	if err != nil {
		return err
	}
	var rows [][]string
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("id", sub.ID)
	add("filter", filterText(sub.Filter))
	add("cursor", string(sub.Cursor))
	add("pending", pendingText(sub))
	add("state", stateText(sub))
	if p := sub.Parked; p != nil {
		add("parked at", p.At.Format(time.RFC3339))
		if p.Blocking != nil {
			add("blocking", fmt.Sprintf("event %s at seq %s", p.Blocking.ID, p.Blocking.Seq))
			add("to skip it", s.subCommandLine("skip", sub.ID, string(p.Blocking.Seq)))
		}
		add("to try again", s.subCommandLine("resume", sub.ID))
	}
	if sub.State != "" { // the hub has economics
		add("unanswered wakes", fmt.Sprintf("%d; parks after %d", sub.UnansweredWakes, sub.ParkAfter))
		add("batch window", durationOf(sub.BatchWindowS).String())
		add("min interval", durationOf(sub.MinIntervalS).String())
		add("lease", durationOf(sub.LeaseS).String())
		add("budget", budgetFlag(sub.Budget).text())
	}
	if d := sub.Delivery; d != nil {
		add("delivery", strings.TrimSpace(d.Mode+" "+d.URL))
		if d.URL != "" {
			add("retries", fmt.Sprintf("from %s, up to %d attempts", durationOf(d.RetryS), d.MaxAttempts))
		}
		add("secret", d.Secret)
	}
	add("token", sub.Token)
	return s.print(sub, rows...)
}

// subCommandLine is a `wake sub` command for the hub that this one was given.
func (s session) subCommandLine(words ...string) string {
	if s.cmd.Flags().Changed("hub") {
		words = append(words, "--hub", s.URL())
	}
	return textsafe.ShellCommand(append([]string{"wake", "sub"}, words...)...)
}

func stateText(sub client.Subscription) string {
	if sub.Parked != nil {
		return "parked (" + sub.Parked.Reason + ")"
	}
	return cmp.Or(sub.State, "active")
}

// pendingText marks a count that the protocol lets a hub stop at.
func pendingText(sub client.Subscription) string {
	if sub.Pending >= 1000 {
		return strconv.Itoa(sub.Pending) + "+"
	}
	return strconv.Itoa(sub.Pending)
}

func filterText(f client.Filter) string {
	var parts []string
	for i, patterns := range [][]string{f.Types, f.Sources, f.Subjects} {
		if len(patterns) > 0 {
			parts = append(parts, [...]string{"types ", "sources ", "subjects "}[i]+strings.Join(patterns, ","))
		}
	}
	for _, p := range f.Where {
		parts = append(parts, fmt.Sprintf("where %s %s %s", p.Path, p.Op, p.Value))
	}
	if f.Schema != nil {
		parts = append(parts, "schema "+string(f.Schema))
	}
	return cmp.Or(strings.Join(parts, "; "), "every event")
}
