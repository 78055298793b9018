package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const (
	defaultMCPPause       = 30 * time.Second // where the server recommends none
	maxMCPArgumentBytes   = 64 << 10
	maxMCPArgumentNesting = 32
	gapSuffix             = ".gap"
)

// MCP polls one event of an MCP server that has the Events extension, over Streamable HTTP.
// The Interval is the shortest pause between polls; the server may ask for a longer one.
type MCP struct {
	Sink
	Polling
	URL         string
	Token       string          // a bearer token for the server, or empty
	Event       string          // the event's name
	Arguments   json.RawMessage // an object, or empty
	Type        string          // the default is Event
	SubjectFrom string          // a JSON Pointer into the event's data, or empty
}

type mcpState struct {
	Cursor    *string   `json:"cursor"` // the hub has everything up to here
	NotBefore time.Time `json:"not_before,omitzero"`
	// Batch is kept until the hub has it, because a server may be unable to send it again.
	Batch *mcpBatch `json:"batch,omitempty"`
}

// An mcpBatch is the answer to one poll.
type mcpBatch struct {
	Gap    bool                   `json:"gap,omitempty"`
	Events []mcpevents.Occurrence `json:"events"`
	Cursor *string                `json:"cursor"`
}

// Origin is a digest of the server, the event and the arguments, however those are spaced and ordered.
// The ids of the events and the state file belong to it.
func (m MCP) Origin() (string, error) {
	arguments, err := m.arguments()
	return digest(m.URL, m.Event, string(toJSON(arguments))), err
}

func (m MCP) arguments() (map[string]any, error) {
	if len(m.Arguments) == 0 {
		return map[string]any{}, nil
	}
	if len(m.Arguments) > maxMCPArgumentBytes || jsontext.Depth(m.Arguments) > maxMCPArgumentNesting {
		return nil, fmt.Errorf("the arguments are over the limit of %d KiB or %d levels",
			maxMCPArgumentBytes>>10, maxMCPArgumentNesting)
	}
	d, _ := parseDocument(m.Arguments)
	object, ok := d.root.(map[string]any)
	if !ok || !json.Valid(m.Arguments) {
		return nil, errors.New(`the arguments must be a JSON object, such as {"severity": "P1"}`)
	}
	return object, nil
}

// mcpRun is a bridge at work.
type mcpRun struct {
	MCP
	origin string
	server *mcpClient
	file   *stateFile[mcpState]
}

// Run polls until ctx ends. A failed poll is logged and tried again, later each time. But if the server refuses
// the token, the event or the arguments before any poll has succeeded, Run returns that.
func (m MCP) Run(ctx context.Context) (err error) {
	m.Type = cmp.Or(m.Type, m.Event)
	r := mcpRun{MCP: m}
	if r.origin, err = m.Origin(); err != nil {
		return err
	}
	if err := errors.Join(checkType(m.Type), checkPointers(m.SubjectFrom)); err != nil {
		return err
	}
	if r.server, err = newMCPClient(m); err != nil {
		return err
	}
	defer r.server.close()
	m.warnOfSource(m.Source)
	if r.file, err = openState[mcpState](m.Polling, r.origin); err != nil {
		return err
	}
	defer r.file.close()
	for backoff := m.Interval; ; {
		err := r.catchUp(ctx)
		if failure, ok := errors.AsType[*mcpError](err); ok && (m.Once || failure.refused && !r.server.hasPolled) {
			return errors.New(failure.Error()) // without its cause, which a caller would take for the hub's
		}
		if m.Once {
			return err
		}
		backoff = m.backoff(backoff, err)
		pause := max(backoff, time.Until(r.file.State.NotBefore), askedPause(err))
		if err != nil && ctx.Err() == nil {
			m.log().Error("the events are not up to date", "error", err, "retry_in", pause.Round(time.Millisecond))
		}
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

// catchUp polls and emits for as long as the server has more.
func (r mcpRun) catchUp(ctx context.Context) error {
	if err := r.drain(ctx); err != nil {
		return err
	}
	if until := r.file.State.NotBefore; time.Now().Before(until) {
		r.log().Info("the MCP server asked for a pause", "until", until)
		return nil
	}
	for {
		more, err := r.poll(ctx)
		if err != nil {
			return err
		}
		if err := r.drain(ctx); err != nil || !more {
			return err
		}
	}
}

// poll stores the server's answer, and reports whether to ask again at once.
func (r mcpRun) poll(ctx context.Context) (more bool, err error) {
	state := &r.file.State
	result, err := r.server.poll(ctx, state.Cursor)
	if failure, ok := errors.AsType[*mcpError](err); ok && failure.retryAfter > 0 {
		state.NotBefore = time.Now().Add(min(failure.retryAfter, longestAskedPause))
		return false, errors.Join(err, r.file.save())
	} else if err != nil {
		return false, err
	}
	// A server whose cursor stands still must not get a tight loop.
	more = result.HasMore && result.Cursor != nil && (state.Cursor == nil || *state.Cursor != *result.Cursor)
	state.NotBefore = time.Time{}
	if !result.HasMore {
		state.NotBefore = time.Now().Add(recommendedPause(result.NextPollMs))
	}
	if gap := result.Truncated && state.Cursor != nil; gap || len(result.Events) > 0 {
		state.Batch = &mcpBatch{Gap: gap, Events: result.Events, Cursor: result.Cursor}
	} else {
		state.Cursor = result.Cursor
	}
	return more, r.file.save()
}

func recommendedPause(ms *float64) time.Duration {
	if ms == nil {
		return defaultMCPPause
	}
	return time.Duration(min(max(*ms, 0), float64(longestAskedPause.Milliseconds())) * float64(time.Millisecond))
}

// drain emits the batch in order, and only then moves the cursor. After a crash, the hub drops what it has already.
func (r mcpRun) drain(ctx context.Context) error {
	state := &r.file.State
	if state.Batch == nil {
		return nil
	}
	patience := forever
	if r.Once {
		patience = briefly
	}
	if state.Batch.Gap {
		if err := r.reportGap(ctx, patience); err != nil {
			return err
		}
	}
	for _, occurrence := range state.Batch.Events {
		if err := r.emitOccurrence(ctx, occurrence, patience); err != nil {
			return err
		}
	}
	state.Cursor, state.Batch = state.Batch.Cursor, nil
	return r.file.save()
}

// reportGap lets an agent know that it has to fetch the current state, if the key allows such an event.
func (r mcpRun) reportGap(ctx context.Context, patience time.Duration) error {
	r.log().Warn("the MCP server skipped events (truncated), and cannot send them again", "event", r.Event)
	data := struct {
		Event string `json:"event"`
	}{r.Event}
	event := client.Event{
		ID: digest(r.origin, "gap", string(toJSON(r.file.State.Cursor))), Type: r.Type + gapSuffix, Data: toJSON(data),
	}
	err := r.emitOnce(ctx, event, patience)
	if status := refusal.In(err).Status; status == http.StatusForbidden || status == http.StatusBadRequest {
		r.log().Warn("the hub refuses the event that reports the gap", "type", event.Type, "error", err)
		return nil
	}
	return err
}

func (r mcpRun) emitOccurrence(ctx context.Context, o mcpevents.Occurrence, patience time.Duration) error {
	event := client.Event{
		ID: digest(r.origin, cmp.Or(o.EventID, string(toJSON(o)))), Type: r.Type, Data: o.Data,
		Extensions: map[string]json.RawMessage{"mcpeventid": toJSON(excerpt(o.EventID))},
	}
	if at, err := time.Parse(time.RFC3339Nano, o.Timestamp); err == nil {
		event.Time = at.Format(time.RFC3339Nano)
	}
	if r.SubjectFrom != "" {
		// Data that has no text at the pointer makes an event with no subject.
		d, _ := parseDocument(o.Data)
		subject, _ := d.text(r.SubjectFrom)
		event.Subject = excerpt(subject)
	}
	err := r.emitOnce(ctx, event, patience)
	if status := refusal.In(err).Status; status != http.StatusRequestEntityTooLarge && status != http.StatusBadRequest {
		return err
	}
	// One event that the hub will never take must not hold back all the others.
	r.log().Warn("emitting an event without its data", "mcpeventid", excerpt(o.EventID), "error", err)
	event.Data, event.Extensions["dataomitted"] = nil, toJSON(true)
	return r.emitOnce(ctx, event, patience)
}
