package wake

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

func subCommand() *cobra.Command {
	return commandGroup("sub",
		subCreateCommand(),
		plainCommand("list", listSubscriptions),
		plainCommand("show ID", func(s session) error {
			return s.showSubscription(s.Subscription(s.cmd.Context(), s.args[0]))
		}),
		plainCommand("history ID", showHistory),
		subSetCommand(),
		plainCommand("pause ID", pauseSubscription),
		plainCommand("resume ID", func(s session) error {
			return s.showSubscription(s.Resume(s.cmd.Context(), s.args[0]))
		}),
		subSkipCommand(),
		plainCommand("dead-letters ID", listDeadLetters),
		subRetryCommand(),
		plainCommand("rotate ID", func(s session) error {
			token, err := s.RotateToken(s.cmd.Context(), s.args[0])
			if err != nil {
				return err
			}
			return s.print(struct {
				Token string `json:"token"`
			}{token}, []string{token})
		}),
		plainCommand("delete ID", func(s session) error {
			if err := s.Unsubscribe(s.cmd.Context(), s.args[0]); err != nil {
				return err
			}
			return s.print(removal{s.args[0]}, []string{"deleted " + s.args[0]})
		}),
	)
}

func subCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create"}
	startFlags := addSubStartFlags(cmd)
	filterFlags, settingFlags := addSubFilterFlags(cmd), addSubSettingFlags(cmd)
	return callsHub(cmd, func(s session) error {
		filter, filterErr := filterFlags.filter(cmd)
		settings, settingsErr := settingFlags.settings(cmd)
		if err := errors.Join(filterErr, settingsErr); err != nil {
			return err
		}
		request, err := startFlags.request(s)
		if err != nil {
			return err
		}
		request.Filter, request.Settings = filter, settings
		return s.subscribe(request)
	})
}

func subSetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set ID"}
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
	cmd := &cobra.Command{Use: "skip ID [SEQ]"}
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
		if sub.Parked == nil || sub.Parked.Blocking == nil || isPaused(sub) {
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
	// Scripts read these columns by position, so the name comes after them, and only where there is one.
	rows := [][]string{{"ID", "STATE", "PENDING", "CURSOR", "DELIVERY", "FILTER"}}
	withNames := slices.ContainsFunc(subs, func(sub client.Subscription) bool { return sub.Name != "" })
	if withNames {
		rows[0] = append(rows[0], "NAME")
	}
	for _, sub := range subs {
		mode := cmp.Or(sub.Delivery, &client.Delivery{Mode: "poll"}).Mode
		row := []string{sub.ID, stateText(sub), countText(sub.Pending), string(sub.Cursor), mode,
			textsafe.Cut(filterText(sub.Filter), 100)}
		if withNames {
			row = append(row, textsafe.Cut(cmp.Or(sub.Name, "-"), 40))
		}
		rows = append(rows, row)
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
	add("pending", countText(sub.Pending))
	add("state", stateText(sub))
	if p := sub.Parked; isPaused(sub) {
		add("parked at", p.At.Format(time.RFC3339))
		add("to go on", s.subCommandLine("resume", sub.ID))
	} else if p != nil {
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
	// The rows that the first release lacked come after its own, but a script may take the last line for the token.
	add("name", sub.Name)
	add("held", s.heldText(sub))
	if u := sub.Undecided; u.Count > 0 {
		add("undecided", fmt.Sprintf("%d events were not delivered, because the schema costs too much on them; "+
			"the last is at seq %d", u.Count, u.Last))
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

// countText marks a count of pending events that the protocol lets a hub stop at.
func countText(pending int) string {
	if pending >= 1000 {
		return strconv.Itoa(pending) + "+"
	}
	return strconv.Itoa(pending)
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

type subFilterFlags struct {
	patterns client.Filter
	where    []string
	schema   string
}

func addSubFilterFlags(cmd *cobra.Command) *subFilterFlags {
	f := &subFilterFlags{}
	cmd.Flags().Var((*patternList)(&f.patterns.Types), "types", "only events of these types")
	cmd.Flags().Var((*patternList)(&f.patterns.Sources), "sources", "only events from these sources")
	cmd.Flags().Var((*patternList)(&f.patterns.Subjects), "subjects", "only events with these subjects")
	cmd.Flags().StringArrayVar(&f.where, "where", nil, "a `predicate` 'POINTER OP VALUE', which may be repeated; "+
		"OP is eq, ne, in, lt, le, gt, ge, prefix, contains or exists")
	cmd.Flags().StringVar(&f.schema, "schema", "", "a JSON Schema for the data: `JSON`, @FILE, or - for standard input")
	return f
}

func (f *subFilterFlags) filter(cmd *cobra.Command) (filter client.Filter, err error) {
	filter = f.patterns
	for _, text := range f.where {
		p, err := parsePredicate(text)
		if err != nil {
			return filter, err
		}
		filter.Where = append(filter.Where, p)
	}
	if cmd.Flags().Changed("schema") {
		filter.Schema, err = jsonArgument(cmd, "schema", f.schema)
	}
	return filter, err
}

var predicateSyntax = regexp.MustCompile(`(?s)^(/.*?)\s+(eq|ne|in|lt|le|gt|ge|prefix|contains|exists)(?:\s+(.*))?$`)

// parsePredicate reads the value as JSON, or else as bare text.
func parsePredicate(text string) (client.Predicate, error) {
	parts := predicateSyntax.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || parts[3] == "" && parts[2] != "exists" {
		return client.Predicate{}, fmt.Errorf("--where %q is not like '/data/amount gt 1000'", text)
	}
	p := client.Predicate{Path: parts[1], Op: parts[2], Value: json.RawMessage(parts[3])}
	if parts[3] == "" {
		p.Value = json.RawMessage("true")
	}
	meantAsJSON := strings.ContainsAny(string(p.Value[:1]), `"[{`)
	if meantAsJSON && !json.Valid(p.Value) {
		return p, fmt.Errorf("--where %q: the value is not JSON", text)
	}
	var err error
	if !meantAsJSON && (!json.Valid(p.Value) || p.Op == "prefix" || p.Op == "contains") {
		p.Value, err = json.Marshal(parts[3])
	}
	return p, err
}

type subSettingFlags struct {
	batchWindow, minInterval, lease, retry longDuration
	budget                                 budgetFlag
	parkAfter                              int
	webhook                                client.Delivery
	poll                                   bool
}

func addSubSettingFlags(cmd *cobra.Command) *subSettingFlags {
	f, flags := &subSettingFlags{}, cmd.Flags()
	flags.Var(&f.batchWindow, "batch-window", "gather events for this long before a wake")
	flags.Var(&f.minInterval, "min-interval", "leave at least this long between wakes")
	flags.Var(&f.lease, "lease", "after a wake, allow no other for this long unless it is released")
	flags.Var(&f.budget, "budget", "at most this many wakes, such as 120/1h, or none")
	flags.IntVar(&f.parkAfter, "park-after", 0, "park after this many wakes with no progress")
	flags.StringVar(&f.webhook.URL, "webhook", "", "push pings to this `URL`")
	flags.StringVar(&f.webhook.Secret, "secret", "",
		"with --webhook, the signing secret (default $WAKE_SECRET, or one that the hub makes)")
	flags.Var(&f.retry, "retry", "with --webhook, the first pause after a failed push")
	flags.IntVar(&f.webhook.MaxAttempts, "max-attempts", 0,
		"with --webhook, park after this many failed pushes in a row")
	flags.BoolVar(&f.poll, "poll", false, "stop pushing")
	cmd.MarkFlagsMutuallyExclusive("webhook", "poll")
	return f
}

func (f *subSettingFlags) settings(cmd *cobra.Command) (s client.Settings, err error) {
	given := cmd.Flags().Changed
	s.BatchWindowS = onlyIf(given("batch-window"), f.batchWindow.seconds())
	s.MinIntervalS = onlyIf(given("min-interval"), f.minInterval.seconds())
	s.LeaseS = onlyIf(given("lease"), f.lease.seconds())
	s.Budget = onlyIf(given("budget"), client.Budget(f.budget))
	s.ParkAfter = onlyIf(given("park-after"), f.parkAfter)
	switch {
	case given("retry") && f.retry == 0 || given("max-attempts") && f.webhook.MaxAttempts == 0:
		err = errors.New("--retry and --max-attempts must be above 0")
	case given("webhook"):
		f.webhook.Mode, f.webhook.RetryS = "webhook", f.retry.seconds()
		f.webhook.Secret = flagOrEnv(f.webhook.Secret, "WAKE_SECRET")
		s.Delivery = &f.webhook
	case given("secret") || given("retry") || given("max-attempts"):
		err = errors.New("--secret, --retry and --max-attempts need --webhook, because a delivery is replaced whole")
	case f.poll:
		s.Delivery = &client.Delivery{Mode: "poll"}
	}
	return s, err
}

func onlyIf[T any](given bool, value T) *T {
	if !given {
		return nil
	}
	return &value
}
