package wake

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/uriref"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	followEvery    = 500 * time.Millisecond
	shownDataBytes = 200
)

func emitCommand() *cobra.Command {
	var event client.Event
	var data, cause string
	cmd := &cobra.Command{Use: "emit TYPE"}
	cmd.Flags().StringVar(&data, "data", "", "the event's data: `JSON`, @FILE, or - for standard input")
	cmd.Flags().StringVar(&event.Source, "source", "", "where the event comes from (default: the hub's or the key's)")
	cmd.Flags().StringVar(&event.Subject, "subject", "", "what the event is about")
	cmd.Flags().StringVar(&event.ID, "id", "", "the event's id within its source; sending it again appends nothing")
	cmd.Flags().StringVar(&cause, "cause", "",
		"in a run with --emit-key, the idempotency_key or `id` of the event that led to this (default: the only one)")
	return callsHub(cmd, func(s session) (err error) {
		event.Type = s.args[0]
		if cmd.Flags().Changed("data") {
			if event.Data, err = jsonArgument(cmd, "data", data); err != nil {
				return err
			}
		}
		inRun, err := throughRun(&s, &event, cause)
		if err != nil {
			return err
		}
		receipt, err := s.Emit(cmd.Context(), event)
		if refusal, refused := errors.AsType[*client.Error](err); inRun && refused && refusal.Code == "max_depth" {
			// This is no failure: one would bring the cause back until it parked the subscription.
			return s.print(stoppedChain{refusal.Message}, []string{refusal.Message})
		} else if err != nil {
			return err
		}
		warnOfSource(cmd, event.Source)
		outcome := "emitted"
		if receipt.Repeat {
			outcome = "already had"
		}
		return s.print(receipt, []string{fmt.Sprintf("%s %s at seq %s", outcome, receipt.ID, receipt.Seq)})
	})
}

type eventsOptions struct {
	after, sub string
	types      patternList
	limit      uint
	follow     bool
}

func eventsCommand() *cobra.Command {
	var o eventsOptions
	cmd := &cobra.Command{Use: "events"}
	cmd.Flags().StringVar(&o.after, "after", "", "begin after this `cursor`")
	cmd.Flags().StringVar(&o.sub, "sub", "", "print the pending events of the subscription with this `id`")
	cmd.Flags().Var(&o.types, "types", "only these types")
	cmd.Flags().UintVar(&o.limit, "limit", 0, "stop after this many events (default: all)")
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on printing new events")
	traceID := cmd.Flags().String("trace", "", "print the chain that the event with this `id` belongs to")
	cmd.MarkFlagsMutuallyExclusive("sub", "types")
	for _, other := range []string{"after", "sub", "types", "limit", "follow"} {
		cmd.MarkFlagsMutuallyExclusive("trace", other)
	}
	return callsHub(cmd, func(s session) error {
		if cmd.Flags().Changed("trace") {
			return trace(s, *traceID)
		}
		err := o.each(s, func(event client.Event) error { return s.print(event, eventRow(event)) })
		if !o.follow || cmd.Context().Err() == nil {
			return err
		}
		return nil
	})
}

// each visits the events that the options select, oldest first.
func (o eventsOptions) each(s session, visit func(client.Event) error) error {
	ctx := s.cmd.Context()
	query := client.Query{After: client.Cursor(o.after), Types: o.types, Limit: 1000}
	for printed := uint(0); ; {
		if o.limit > 0 {
			query.Limit = int(min(o.limit-printed, 1000))
		}
		var page client.Page
		var err error
		if o.sub != "" {
			page, err = s.Pending(ctx, o.sub, query)
		} else {
			page, err = s.Events(ctx, query)
		}
		refusal, refused := errors.AsType[*client.Error](err)
		if refused && refusal.Status == http.StatusGone && refusal.Oldest != "" {
			return fmt.Errorf("%w\nGo on with --after %s", err, textsafe.ShellWord(string(refusal.Oldest)))
		} else if err != nil {
			return err
		}
		for _, event := range page.Events {
			if err := visit(event); err != nil {
				return err
			}
			printed++
			if printed == o.limit {
				return nil
			}
		}
		if page.HasMore && cmp.Or(page.Cursor, query.After) == query.After {
			return errors.New("the hub says that there are more events, but its cursor does not move")
		}
		query.After = page.Cursor
		if page.HasMore {
			continue
		}
		if !o.follow {
			return nil
		}
		select {
		case <-time.After(followEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

func eventRow(e client.Event) []string {
	row := []string{string(e.Seq), e.Time, e.Type, e.Source}
	if e.Subject != "" {
		row = append(row, e.Subject)
	}
	if data, err := jsonLine(e.Data); err == nil && data != "null" {
		row = append(row, textsafe.Cut(data, shownDataBytes))
	}
	return row
}

func warnOfSource(cmd *cobra.Command, source string) {
	if err := uriref.CheckSource(source); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
	}
}
