package client

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"time"

	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

// Cursor is an opaque position in a hub's log. Equality is the only comparison allowed.
// It is sent as a string and read from a string or an integer.
type Cursor string

var cursorJSON = regexp.MustCompile(`^(0|[1-9][0-9]{0,18})$`)

// UnmarshalJSON reads a string, or an integer that stands for its decimal text.
func (c *Cursor) UnmarshalJSON(data []byte) error {
	if cursorJSON.Match(data) {
		*c = Cursor(data)
		return nil
	}
	if err := json.Unmarshal(data, (*string)(c)); err != nil {
		return fmt.Errorf("a cursor is a string or a whole number, not %.40s", data)
	}
	return nil
}

// Info is what a hub says about itself.
type Info struct {
	// Spec is the oldest version of the standard that the hub meets. Specs, if it is set, lists all.
	Spec           string         `json:"spec"`
	Specs          []string       `json:"specs,omitempty"`
	Implementation Implementation `json:"implementation"`
	Profiles       []string       `json:"profiles"`
	Limits         Limits         `json:"limits"`
	TestClock      bool           `json:"test_clock,omitempty"`
}

// Implementation names a hub's software.
type Implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Limits are the largest event and the longest wait that a hub allows.
type Limits struct {
	MaxEventBytes int64   `json:"max_event_bytes"`
	MaxWaitS      float64 `json:"max_wait_s"`
}

// Event is a CloudEvent. A producer needs to give only Type.
type Event struct {
	SpecVersion string          `json:"specversion,omitempty"`
	ID          string          `json:"id,omitempty"`
	Source      string          `json:"source,omitempty"`
	Type        string          `json:"type"`
	Subject     string          `json:"subject,omitempty"`
	Time        string          `json:"time,omitempty"`
	Seq         Cursor          `json:"seq,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
	// Extensions holds every other attribute, by name.
	Extensions map[string]json.RawMessage `json:"-"`
}

type plainEvent Event

// MarshalJSON writes the extensions beside the other attributes.
func (e Event) MarshalJSON() ([]byte, error) {
	known, err := jsontext.Marshal(plainEvent(e))
	if err != nil || len(e.Extensions) == 0 {
		return known, err
	}
	all := maps.Clone(e.Extensions)
	if err := json.Unmarshal(known, &all); err != nil {
		return nil, err
	}
	return jsontext.Marshal(all)
}

// UnmarshalJSON keeps the attributes that have no field in Extensions.
func (e *Event) UnmarshalJSON(data []byte) error {
	var all map[string]json.RawMessage
	if err := json.Unmarshal(data, &all); err != nil {
		return err
	}
	*e = Event{}
	fields := map[string]any{
		"specversion": &e.SpecVersion, "id": &e.ID, "source": &e.Source, "type": &e.Type,
		"subject": &e.Subject, "time": &e.Time, "seq": &e.Seq, "data": &e.Data,
	}
	for name, field := range fields {
		value, ok := all[name]
		if !ok {
			continue
		}
		// An attribute of the wrong type stays in Extensions, so that one odd event cannot hide its page.
		if err := json.Unmarshal(value, field); err == nil {
			delete(all, name)
		} else if name == "seq" {
			return err
		}
	}
	if len(all) > 0 {
		e.Extensions = all
	}
	return nil
}

// Receipt is the answer to an emit.
type Receipt struct {
	ID  string `json:"id"`
	Seq Cursor `json:"seq"`
	// Repeat reports that the hub already had the event.
	Repeat bool `json:"-"`
}

// Page is one stretch of the log. Cursor is where to continue.
type Page struct {
	Events  []Event `json:"events"`
	Cursor  Cursor  `json:"cursor"`
	HasMore bool    `json:"has_more"`
}

// Ping says that work is waiting.
type Ping struct {
	Hub          string `json:"hub"`
	Subscription string `json:"subscription"`
	Cursor       Cursor `json:"cursor"`
	Pending      int    `json:"pending"`
	Wake         string `json:"wake,omitempty"`
}

// Filter selects events. All members that are given must hold.
type Filter struct {
	Types    []string        `json:"types,omitempty"`
	Sources  []string        `json:"sources,omitempty"`
	Subjects []string        `json:"subjects,omitempty"`
	Where    []Predicate     `json:"where,omitempty"`
	Schema   json.RawMessage `json:"schema,omitempty"`
}

// Predicate compares the value at a JSON Pointer into the event.
type Predicate struct {
	Path  string          `json:"path"`
	Op    string          `json:"op"`
	Value json.RawMessage `json:"value"`
}

// Budget allows Wakes wakes in each window of PerS seconds. The zero Budget is no budget, null in JSON.
type Budget struct {
	Wakes int     `json:"wakes"`
	PerS  float64 `json:"per_s"`
}

// MarshalJSON writes the zero Budget as null.
func (b Budget) MarshalJSON() ([]byte, error) {
	type plain Budget
	if b == (Budget{}) {
		return []byte("null"), nil
	}
	return json.Marshal(plain(b))
}

// Delivery says how pings travel: Mode is "poll" or "webhook".
type Delivery struct {
	Mode        string  `json:"mode"`
	URL         string  `json:"url,omitempty"`
	Secret      string  `json:"secret,omitempty"`
	RetryS      float64 `json:"retry_s,omitempty"`
	MaxAttempts int     `json:"max_attempts,omitempty"`
}

// Settings are the members of a subscription that can be changed. A nil member is left as it is;
// a pointer to the zero Budget removes the budget.
type Settings struct {
	BatchWindowS *float64  `json:"batch_window_s,omitempty"`
	MinIntervalS *float64  `json:"min_interval_s,omitempty"`
	LeaseS       *float64  `json:"lease_s,omitempty"`
	Budget       *Budget   `json:"budget,omitempty"`
	ParkAfter    *int      `json:"park_after,omitempty"`
	Delivery     *Delivery `json:"delivery,omitempty"`
}

// NewSubscription is a request to subscribe. From is "head" (the default) or "start".
type NewSubscription struct {
	Filter Filter `json:"filter,omitzero"`
	From   string `json:"from,omitempty"`
	Settings
	// Name, After and Since need the recovery profile. After or Since may stand in place of From.
	Name  string    `json:"name,omitempty"`
	After Cursor    `json:"after,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// Subscription is a subscription as a hub shows it. Members of profiles that the hub lacks are zero.
type Subscription struct {
	ID              string    `json:"id"`
	Name            string    `json:"name,omitempty"`
	Filter          Filter    `json:"filter"`
	Cursor          Cursor    `json:"cursor"`
	Pending         int       `json:"pending"`
	State           string    `json:"state,omitempty"`
	UnansweredWakes int       `json:"unanswered_wakes"`
	Parked          *Parked   `json:"parked,omitempty"`
	Held            Held      `json:"held,omitzero"`
	BatchWindowS    float64   `json:"batch_window_s"`
	MinIntervalS    float64   `json:"min_interval_s"`
	LeaseS          float64   `json:"lease_s"`
	Budget          Budget    `json:"budget"`
	ParkAfter       int       `json:"park_after,omitempty"`
	Delivery        *Delivery `json:"delivery,omitempty"`
	// Undecided is the reference hub's addition.
	Undecided Undecided `json:"undecided,omitzero"`
	// Token is shown once, at creation.
	Token string `json:"token,omitempty"`
	// Repeat reports that Subscribe found a subscription of that name, and made none.
	Repeat bool `json:"-"`
}

// Undecided counts the events that were not delivered because the filter's schema cost too much to decide on them.
type Undecided struct {
	Count int `json:"count"`
	// Last is the position of the newest.
	Last int64 `json:"last,string"`
}

// Parked says why and when a subscription was parked.
type Parked struct {
	Reason   string    `json:"reason"`
	At       time.Time `json:"at"`
	Blocking *Receipt  `json:"blocking,omitempty"`
}

// DeadLetter is an event that was skipped.
type DeadLetter struct {
	Event     Event     `json:"event"`
	Reason    string    `json:"reason"`
	SkippedAt time.Time `json:"skipped_at"`
	By        string    `json:"by"`
}

// Key is an emitter key (Role "emitter", with Source) or a subscriber key (Role "subscriber").
type Key struct {
	ID      string   `json:"id,omitempty"`
	Role    string   `json:"role"`
	Source  string   `json:"source,omitempty"`
	Types   []string `json:"types,omitempty"`
	Sources []string `json:"sources,omitempty"`
	// Token is shown once, at creation.
	Token string `json:"token,omitempty"`
}
