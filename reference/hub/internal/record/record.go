// Package record declares the plain records that pass between a hub and its store, so that the hub's other internal
// packages can use them. Package hub exports them under the same names, and its store.go states their contract.
package record

import (
	"context"
	"errors"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

var (
	ErrNotFound  = errors.New("not found")
	ErrFull      = errors.New("the store is full")
	ErrNameTaken = errors.New("the name is taken")
)

const (
	ByType    Attribute = "type"
	BySource  Attribute = "source"
	BySubject Attribute = "subject"

	BatchBytes  = 4 << 20
	HistoryKept = 1000
)

type (
	Seq       int64
	Attribute string
)

type Event struct {
	Seq                       Seq
	ID, Source, Type, Subject string
	Received                  time.Time
	JSON                      []byte
}

type Query struct {
	After    Seq
	Limit    int
	By       Attribute
	Patterns []string
	JSON     bool
}

type Batch struct {
	Events        []Event
	Through, Head Seq
}

type Listing struct {
	After   string
	Limit   int
	Owner   string
	Pushing bool
	Name    string
}

type DeadLetter struct {
	Event      Event
	Reason, By string
	SkippedAt  time.Time
}

type Entry struct {
	Number int64
	client.Entry
}

type Key struct {
	ID        string   `json:"id"`
	Role      string   `json:"role"`
	Source    string   `json:"source,omitempty"`
	Types     []string `json:"types,omitempty"`
	Sources   []string `json:"sources,omitempty"`
	TokenHash string   `json:"token_hash"`
}

type Bearer struct {
	Key          Key
	Subscription string
}

type Change struct {
	Head             Seq
	Subscription     string
	Pushing, Deleted bool
	Unknown          bool
	Rewound          bool `json:",omitempty"`
}

// A Scanner is the part of a store that reads on in the log.
type Scanner interface {
	Scan(ctx context.Context, q Query) (Batch, error)
}
