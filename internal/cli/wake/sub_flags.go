package wake

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/client"
)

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
	if given("batch-window") {
		s.BatchWindowS = new(f.batchWindow.seconds())
	}
	if given("min-interval") {
		s.MinIntervalS = new(f.minInterval.seconds())
	}
	if given("lease") {
		s.LeaseS = new(f.lease.seconds())
	}
	if given("budget") {
		s.Budget = (*client.Budget)(&f.budget)
	}
	if given("park-after") {
		s.ParkAfter = &f.parkAfter
	}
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
