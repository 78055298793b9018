package hub

import (
	"context"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/memory"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// Store keeps a hub's state. It is safe for concurrent use. Each call is atomic, and what it
// changed is seen by every later call, on any replica.
type Store interface {
	// Append gives the event a Seq above all that were ever given; no event becomes visible before a lower one.
	// If the log has an event with that Source and ID, it returns that one, perhaps without JSON, and false.
	Append(ctx context.Context, e Event) (stored Event, added bool, err error)
	// Bounds returns the newest position that Trim has dropped, and the newest of all.
	Bounds(ctx context.Context) (dropped, head Seq, err error)
	// Scan reads on from a position.
	Scan(ctx context.Context, q Query) (Batch, error)
	// Events returns the events at the ascending positions, up to BatchBytes and without those that were dropped.
	Events(ctx context.Context, seqs []Seq) ([]Event, error)
	// Trim drops the oldest events that were received before the time, but none after any subscription's
	// Settled position.
	Trim(ctx context.Context, before time.Time) error

	// CreateSubscription returns ErrNotFound if the subscription has an Owner and that key is gone.
	CreateSubscription(ctx context.Context, s Subscription) error
	Subscription(ctx context.Context, id string) (Subscription, error)
	Subscriptions(ctx context.Context, l Listing) ([]Subscription, error)
	// Update calls change on a copy of the subscription and, unless that fails, stores and returns the result
	// as if nothing else had touched the subscription meanwhile.
	// It may call change more than once, and change may read the log.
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
	// Lead waits until this replica is the one that pushes, then calls lead with a context that ends
	// when it no longer is.
	Lead(ctx context.Context, lead func(context.Context)) error
}

// ExtendedStore is a Store with what the standard has needed since its first version, which is all that a hub
// on any other Store claims. Its CreateSubscription returns ErrNameTaken where a subscription has the same Name, if
// there is one, and NamedBy. Its Subscriptions heeds Listing.Name. Its Update files the Written entries, of which it
// keeps at least the newest HistoryKept, and deletes the Resolved dead letters; so does DeleteKey. It then empties
// both lists, and until then each change sees what the ones before it have added.
type ExtendedStore interface {
	Store
	// History lists, newest first, up to limit of a subscription's entries whose Number is below the one given.
	History(ctx context.Context, id string, below int64, limit int) ([]Entry, error)
}

// HistoryKept is how many entries of each subscription the standard has a hub keep.
const HistoryKept = record.HistoryKept

// Errors of a [Store] that the hub tells its clients about. Any other becomes a 503.
var (
	ErrNotFound  = record.ErrNotFound
	ErrFull      = record.ErrFull
	ErrNameTaken = record.ErrNameTaken
)

// The records that pass between a hub and its [Store], apart from [Subscription].
type (
	// Seq is a position in the log, an int64 that grows from event to event, or 0 for the start.
	Seq = record.Seq
	// Event is an entry of the log: its Seq, ID, Source, Type and Subject, the time at which it was Received
	// by the hub's clock, and as JSON the whole CloudEvent but its seq. Nobody changes those bytes.
	Event = record.Event
	// Query asks for up to Limit events After a position. By, if set, lets the store leave out the events whose
	// attribute matches none of Patterns. JSON says whether the caller needs Event.JSON.
	Query = record.Query
	// Attribute is a string that names something by which a store can look up events.
	Attribute = record.Attribute
	// Batch answers a Query. Events has, in order, every event asked for up to Through, which lies after
	// Query.After unless that is the Head of the log.
	Batch = record.Batch
	// Listing asks for up to Limit subscriptions After an id, in the order of their ids.
	// Owner and Name, if set, and Pushing, if true, narrow the list.
	Listing = record.Listing
	// DeadLetter records a skip: its Reason, By whom, when it was SkippedAt, and the Event, which has at least its
	// Seq and JSON. Those outlive the event's place in the log.
	DeadLetter = record.DeadLetter
	// Entry is a [client.Entry] with its Number, which counts those of one subscription from 1.
	Entry = record.Entry
	// Key is an emitter's or a subscriber's authority. A store finds it by its ID or TokenHash, and keeps its Role,
	// Source, Types and Sources. Its JSON form is for stores.
	Key = record.Key
	// Bearer is who holds a token: a Key, or else the Subscription with that id.
	Bearer = record.Bearer
	// Change tells the hub that a held wait or a push may have become due: the log has grown up to Head, or the
	// Subscription with that id was created, changed or Deleted, and is now Pushing if it has a webhook.
	// Unknown says that changes may have been missed. A change too many is harmless.
	// Rewound, which comes with Unknown, says that the store may have lost events, as in a failover.
	Change = record.Change
)

// The attributes that a store indexes.
const (
	ByType    Attribute = record.ByType
	BySource  Attribute = record.BySource
	BySubject Attribute = record.BySubject
)

// BatchBytes is how much Event.JSON a store returns in one call, 4 MiB; the event that crosses it is the last.
const BatchBytes = record.BatchBytes

// DefaultMemoryBytes is the size of the memory store of a hub that was given no Store.
const DefaultMemoryBytes = 1 << 30

// NewMemoryStore returns an ExtendedStore that holds up to about maxBytes of events, subscriptions, keys, entries
// and dead letters, and then returns ErrFull. It drops nothing by itself, and nothing outlives the process.
func NewMemoryStore(maxBytes int64) Store {
	return memory.New(maxBytes, func(s *Subscription) memory.Summary {
		return memory.Summary{
			ID: s.ID, Owner: s.Owner, TokenHash: s.TokenHash, Filter: s.Filter,
			Pushing: s.Pushing(), Settled: s.Settled(), Name: s.Name, NamedBy: s.NamedBy,
			Skipped: &s.Skipped, Written: &s.Written, Resolved: &s.Resolved,
		}
	})
}
