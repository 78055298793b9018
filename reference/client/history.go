package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Held names the limit that holds a wake back longest. It is zero where none does.
type Held struct {
	// By is "batch_window", "min_interval", "lease" or "budget".
	By    string    `json:"by"`
	Until time.Time `json:"until"`
}

// Entry is one change in a subscription's history. Its Kind says which of the members after By it has.
type Entry struct {
	At time.Time `json:"at"`
	// Kind is "wake", "ack", "skip", "park", "unpark", "patch", "rotate", "resolve", "outcome", or a hub's own.
	Kind string `json:"kind"`
	// By is a key's id, "operator", "subscription", "hub" or "anonymous".
	By      string `json:"by"`
	Pending int    `json:"pending,omitempty"`
	From    Cursor `json:"from,omitempty"`
	To      Cursor `json:"to,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Outcome has only its Wake in an entry of the kind "wake".
	Outcome
}

// UnmarshalJSON reads only At, Kind and By of a hub's own kind, whose other members may have any type.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var common struct {
		At       time.Time
		Kind, By string
	}
	if err := json.Unmarshal(data, &common); err != nil {
		return err
	}
	*e = Entry{At: common.At, Kind: common.Kind, By: common.By}
	switch e.Kind {
	case "wake", "ack", "skip", "park", "outcome":
		type plain Entry
		return json.Unmarshal(data, (*plain)(e))
	}
	return nil
}

// Outcome says how the run for a wake ended.
type Outcome struct {
	Wake string `json:"wake,omitempty"`
	// Status is "done", "failed" or "unavailable".
	Status  string   `json:"status,omitempty"`
	CostUSD *float64 `json:"cost_usd,omitempty"`
	// Note has up to 1000 characters.
	Note string `json:"note,omitempty"`
}

// History lists what the hub remembers of a subscription, newest first. It needs the history profile.
func (c *Client) History(ctx context.Context, id string) ([]Entry, error) {
	type page struct {
		Entries []Entry `json:"entries"`
	}
	return list(ctx, c, subPath(id)+"/history", func(p page) []Entry { return p.Entries })
}

// ReportOutcome adds an outcome to the history, unless its wake has one.
func (c *Client) ReportOutcome(ctx context.Context, id string, outcome Outcome) error {
	return c.do(ctx, http.MethodPost, subPath(id)+"/outcome", outcome)
}
