package client

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Decode reads what it can of a body. The schemas report a wrong shape, once, so the caller goes on with the rest.
func Decode[V any](body []byte) V {
	var value V
	_ = json.Unmarshal(body, &value)
	return value
}

// Member returns the JSON of a member of an object, or nil. Of two with one name it takes the later, as Decode does.
func Member(object []byte, name string) (found json.RawMessage) {
	eachMember(object, func(own string, value gjson.Result) {
		if own == name {
			found = json.RawMessage(value.Raw)
		}
	})
	return found
}

// eachMember is several times as quick as Decode, which counts where a body is large or read again and again.
func eachMember(object []byte, visit func(name string, value gjson.Result)) {
	gjson.ParseBytes(object).ForEach(func(name, value gjson.Result) bool {
		visit(name.Str, value)
		return true
	})
}

// Event is one that was read, or the receipt of one that was emitted.
type Event struct {
	ID, Source, Type, Time string
	Seq                    check.Cursor
	Data                   json.RawMessage
	// Raw is the event as the hub wrote it.
	Raw json.RawMessage `json:"-"`
}

// UnmarshalJSON takes any value, as Decode does. The text is known to be JSON, so it is scanned only once more.
func (e *Event) UnmarshalJSON(data []byte) error {
	*e = eventOf(slices.Clone(data), gjson.ParseBytes(data))
	return nil
}

// partOf returns the bytes of a value that was found in a text. They are no copy, since events may be large.
func partOf(text []byte, value gjson.Result) json.RawMessage {
	return slices.Clip(text[value.Index : value.Index+len(value.Raw)])
}

func eventOf(text []byte, object gjson.Result) Event {
	e := Event{Raw: partOf(text, object)}
	object.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "id":
			e.ID = value.Str
		case "source":
			e.Source = value.Str
		case "type":
			e.Type = value.Str
		case "time":
			e.Time = value.Str
		case "seq":
			e.Seq = check.CursorOf(value)
		case "data":
			e.Data = partOf(text, value)
		}
		return true
	})
	return e
}

// String keeps a list of events short in a failure.
func (e Event) String() string { return "seq " + string(e.Seq) }

// Member returns the JSON of an attribute, or nil.
func (e Event) Member(name string) json.RawMessage { return Member(e.Raw, name) }

// Page is the answer to a read of the log or of a subscription.
type Page struct {
	Events  []Event
	Cursor  check.Cursor
	HasMore bool
}

// UnmarshalJSON takes any value, as Decode does.
func (p *Page) UnmarshalJSON(data []byte) error {
	*p = PageOf(slices.Clone(data))
	return nil
}

// PageOf reads what it can of a page, as Decode does.
func PageOf(body []byte) (p Page) {
	eachMember(body, func(name string, value gjson.Result) {
		switch {
		case name == "events" && value.IsArray():
			p.Events = []Event{}
			value.ForEach(func(_, item gjson.Result) bool {
				p.Events = append(p.Events, eventOf(body, item))
				return true
			})
		case name == "cursor":
			p.Cursor = check.CursorOf(value)
		case name == "has_more":
			p.HasMore = value.Type == gjson.True
		}
	})
	return p
}

// Subscription is one as the hub shows it.
type Subscription struct {
	ID, Token, State string
	Name             string
	Cursor           check.Cursor
	Pending          *int
	Filter           struct{ Types, Sources []string }
	UnansweredWakes  int `json:"unanswered_wakes"`
	Parked           *struct {
		Reason   string
		At       time.Time
		Blocking *Event
	}
	Held     *Held
	Delivery struct{ Mode, Secret string }
}

// Held names the limit that holds a wake back.
type Held struct {
	By    string
	Until time.Time
}

// Path is the subscription's, relative to the base URL.
func (s Subscription) Path() string { return "/subscriptions/" + url.PathEscape(s.ID) }

// Ping is the answer to a wait, or the body of a push.
type Ping struct {
	Hub, Subscription, Wake string
	Cursor                  check.Cursor
	Pending                 int
}

// Key is one as the hub shows it when it is made.
type Key struct{ ID, Token string }

// Path is the key's, relative to the base URL.
func (k Key) Path() string { return "/keys/" + url.PathEscape(k.ID) }

// DeadLetter is an event that was skipped.
type DeadLetter struct {
	Event      Event
	Reason, By string
	SkippedAt  time.Time `json:"skipped_at"`
}

// DeadLetterPage is one page of a subscription's dead letters.
type DeadLetterPage struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
}

// HistoryEntry is one change of a subscription.
type HistoryEntry struct {
	At                                   time.Time
	Kind, By, Wake, Reason, Status, Note string
	Pending                              float64
	From, To                             check.Cursor
	Cost                                 *float64 `json:"cost_usd"`
}

// HistoryPage is one page of a subscription's history.
type HistoryPage struct{ Entries []HistoryEntry }

// Query writes the parameters of a read that are not zero, with the question mark if there are any.
func Query(after check.Cursor, limit int, types ...string) string {
	values := url.Values{}
	if after != "" {
		values.Set("after", string(after))
	}
	if limit != 0 {
		values.Set("limit", strconv.Itoa(limit))
	}
	if len(types) > 0 {
		values.Set("types", strings.Join(types, ","))
	}
	if len(values) == 0 {
		return ""
	}
	return "?" + strings.ReplaceAll(values.Encode(), "+", "%20")
}

// MatchesAny reports whether a text is one of the patterns, or begins as one that ends in a star.
func MatchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return text == pattern || isPrefix && strings.HasPrefix(text, prefix)
	})
}
