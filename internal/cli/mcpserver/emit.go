package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

type emitInput struct {
	Type    string         `json:"type" jsonschema:"the kind of event, such as review.requested"`
	Subject string         `json:"subject,omitempty" jsonschema:"what the event is about"`
	Data    map[string]any `json:"data,omitempty"`
	Cause   string         `json:"cause,omitempty" jsonschema:"the seq of the pending event that this one answers"`
	Index   int            `json:"index,omitempty" jsonschema:"0, 1, 2, for several of one type, subject and cause"`
}

func (s *Server) emit(ctx context.Context, call *mcp.CallToolRequest, in emitInput) (*mcp.CallToolResult, any, error) {
	// The SDK's decoding rounds large numbers.
	var exact struct {
		Data json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(call.Params.Arguments, &exact); err != nil {
		return nil, nil, err
	}
	event := client.Event{Type: in.Type, Subject: in.Subject, Data: exact.Data}
	var err error
	if in.Cause != "" {
		err = s.follow(ctx, &event, client.Cursor(in.Cause), in.Index)
	} else {
		err = s.mayBeginChain(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	receipt, err := s.config.Emitter.Emit(ctx, event)
	switch {
	case err != nil:
		return nil, nil, err
	case receipt.Repeat:
		return text("The hub already had this event, at seq %q, and added nothing. "+
			"A further event needs the next index.", receipt.Seq), nil, nil
	}
	return text("Emitted at seq %q.", receipt.Seq), nil, nil
}

// follow makes the event the next in the chain of its cause. Its id has nothing in it that a repeated run would
// word differently.
func (s *Server) follow(ctx context.Context, event *client.Event, seq client.Cursor, index int) error {
	cause, err := s.findPending(ctx, seq)
	if err != nil {
		return err
	}
	link, allowed := chain.Of(cause.Extensions).Next(cause.Source, cause.ID).Within(s.config.MaxDepth)
	if !allowed {
		s.config.Log.Warn("a chain of events stops at --max-depth", "cause", cause.ID, "max_depth", link.MaxDepth)
		return fmt.Errorf("nothing was emitted: this chain of events has reached its greatest depth, %d; "+
			"finish without handing the work on", link.MaxDepth)
	}
	event.ID = link.EventID(s.config.Subscription, event.Type, event.Subject, index)
	event.Extensions = link.Extensions()
	return nil
}

// afterAck is how long an event is taken to answer what was last acked.
const afterAck = 5 * time.Minute

// mayBeginChain keeps a model that leaves out the cause, or acks it first, from starting every chain afresh.
func (s *Server) mayBeginChain(ctx context.Context) error {
	if acked := s.lastAck.Load(); acked != nil && time.Since(*acked) < afterAck {
		return fmt.Errorf("nothing was emitted: for %v after an ack an event needs a pending one as its cause; "+
			"emit before you ack", afterAck)
	}
	sub, err := s.config.Hub.Subscription(ctx, s.config.Subscription)
	if err == nil && sub.Pending > 0 {
		return errors.New("nothing was emitted: events are pending, so give as the cause the seq of the one " +
			"that this event answers")
	}
	return err
}

func (s *Server) findPending(ctx context.Context, seq client.Cursor) (client.Event, error) {
	looked := 0
	for event, err := range s.pendingEvents(ctx, "", agent.DefaultBatch) {
		if err != nil || event.Seq == seq {
			return event, err
		}
		if looked++; looked == agent.MaxBatch {
			break
		}
	}
	return client.Event{}, fmt.Errorf("the cause must be the seq of one of the %d oldest pending events; "+
		"emit before you ack", agent.MaxBatch)
}
