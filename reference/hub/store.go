package hub

import (
	"context"
	"errors"
	"time"
)

// Errors of a [Store] that the hub tells its clients about. Any other becomes a 503.
var (
	ErrNotFound = errors.New("not found")
	ErrFull     = errors.New("the store is full")
)

// Seq is a position in the log: an event's number, counted from 1, or 0 for the start.
type Seq int64

// Event is an entry of the log.
type Event struct {
	Seq                       Seq
	ID, Source, Type, Subject string
	// Received is when the event reached the hub, by the hub's clock.
	Received time.Time
	// JSON is the whole CloudEvent but its seq. Nobody changes its bytes.
	JSON []byte
}

// Attribute names something by which a store can look up events.
type Attribute string

// The attributes that a store indexes.
const (
	ByType    Attribute = "type"
	BySource  Attribute = "source"
	BySubject Attribute = "subject"
)

// Query asks for the next events of the log.
type Query struct {
	After Seq
	Limit int
	// By, if set, lets the store leave out the events whose attribute matches none of Patterns.
	By       Attribute
	Patterns []string
	// JSON says whether the caller needs Event.JSON.
	JSON bool
}

// Batch answers a Query. It has, in order, every event asked for up to Through, which
// lies after Query.After unless that is the Head.
type Batch struct {
	Events        []Event
	Through, Head Seq
}

// BatchBytes is how much Event.JSON a store returns in one call; the event that crosses it is the last.
const BatchBytes = 4 << 20

// Listing asks for subscriptions in the order of their ids.
type Listing struct {
	After string
	Limit int
	// Owner, if set, and Pushing, if true, narrow the list.
	Owner   string
	Pushing bool
}

// Key is an emitter's or a subscriber's authority.
type Key struct {
	ID        string   `json:"id"`
	Role      string   `json:"role"`
	Source    string   `json:"source,omitempty"`
	Types     []string `json:"types,omitempty"`
	Sources   []string `json:"sources,omitempty"`
	TokenHash string   `json:"token_hash"`
}

// Bearer is who holds a token: a key, or else the subscription with that id.
type Bearer struct {
	Key          Key
	Subscription string
}

// DeadLetter records a skip.
type DeadLetter struct {
	// Event has at least its Seq and JSON, which outlive its place in the log.
	Event      Event
	Reason, By string
	SkippedAt  time.Time
}

// Change tells the hub that a held wait or a push may have become due. A change too many is harmless.
type Change struct {
	// Head, if set, says that the log has grown up to there.
	Head Seq
	// Subscription, if set, was created, changed or Deleted. Pushing says that it now has a webhook.
	Subscription     string
	Pushing, Deleted bool
	// Unknown says that changes may have been missed.
	Unknown bool
}

// Store keeps a hub's state. It is safe for concurrent use. Each call is atomic, and what it
// changed is seen by every later call, on any replica.
type Store interface {
	// Append gives the event the next Seq; no event becomes visible before one with a lower Seq.
	// If the log has an event with that Source and ID, it returns that one, perhaps without JSON, and false.
	Append(ctx context.Context, e Event) (stored Event, added bool, err error)
	// Bounds returns the newest position that Trim has dropped, and the newest of all.
	Bounds(ctx context.Context) (dropped, head Seq, err error)
	// Scan reads on from a position.
	Scan(ctx context.Context, q Query) (Batch, error)
	// Events returns the events at the ascending positions, up to BatchBytes and without those that were dropped.
	Events(ctx context.Context, seqs []Seq) ([]Event, error)
	// Trim drops the oldest events that were received before the time, but none after any subscription's Settled position.
	Trim(ctx context.Context, before time.Time) error

	// CreateSubscription returns ErrNotFound if the subscription has an Owner and that key is gone.
	CreateSubscription(ctx context.Context, s Subscription) error
	Subscription(ctx context.Context, id string) (Subscription, error)
	Subscriptions(ctx context.Context, l Listing) ([]Subscription, error)
	// Update calls change on a copy of the subscription and, unless that fails, stores and returns the result
	// as if nothing else had touched the subscription meanwhile. It may call change more than once, and change may read the log.
	Update(ctx context.Context, id string, change func(*Subscription) error) (Subscription, error)
	// DeleteSubscription also deletes its dead letters.
	DeleteSubscription(ctx context.Context, id string) error
	// DeadLetters lists, in order and up to BatchBytes, the subscription's dead letters after a position.
	DeadLetters(ctx context.Context, id string, after Seq, limit int) ([]DeadLetter, error)

	CreateKey(ctx context.Context, k Key) error
	// Keys lists the keys after an id, in the order of their ids.
	Keys(ctx context.Context, after string, limit int) ([]Key, error)
	// DeleteKey also applies revoke to each subscription that the key owns.
	DeleteKey(ctx context.Context, id string, revoke func(*Subscription)) error
	// Bearer finds the key or subscription that has the TokenHash.
	Bearer(ctx context.Context, tokenHash string) (Bearer, error)

	// Watch sets the one function, which does not block, that is told of each change once it is visible.
	Watch(notify func(Change))
	// Lead waits until this replica is the one that pushes, then calls lead with a context that ends when it no longer is.
	Lead(ctx context.Context, lead func(context.Context)) error
}

// Clock is the hub's only source of time, network timeouts and webhook-timestamp aside.
type Clock interface {
	Now() time.Time
	// Advance moves the clock forward. Only the test clock calls it.
	Advance(ctx context.Context, by time.Duration) error
}
