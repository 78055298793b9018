package faults

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// These show only on a store that outlives the process. Most lose at the start what a real hub would never have written.
var durabilityFaults = []variant{
	{"stale-lock", "durable-restart", "refuses to start while the lock of a killed process is in its store", staleLock},
	{"answers-before-writing", "durable-events", "acknowledges events while the newest are still in a buffer", answersBeforeWriting},
	{"forgets-repeats", "durable-repeats", "keeps the index of event ids in memory only", func(r *rig) {
		layer, oldHead := r.store(), r.headAtStart()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			stored, added, err := layer.Store.Append(ctx, e)
			for id := e.ID; err == nil && !added && stored.Seq <= *oldHead; stored.ID = id {
				e.ID += " " // another entry of the index; the event keeps its id
				stored, added, err = layer.Store.Append(ctx, e)
			}
			return stored, added, err
		}
	}},
	{"reuses-seq", "durable-seq", "numbers its first event after a start from a counter that was saved too early", func(r *rig) {
		const behind = 16
		var appended atomic.Int64
		layer, oldHead := r.store(), r.headAtStart()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			stored, added, err := layer.Store.Append(ctx, e)
			if added && *oldHead > behind && appended.Add(1) == 1 {
				stored.Seq -= behind
			}
			return stored, added, err
		}
	}},
	{"forgets-acks", "durable-subscriptions", "saves cursors now and then, so that a kill loses the last acks", func(r *rig) {
		r.use(loseAtStart(func(s *hub.Subscription) {
			const unsaved = 8
			letters, _ := r.config.Store.DeadLetters(r.life, s.ID, 0, 1)
			if s.Delivered > 0 && len(letters) == 0 {
				s.Cursor, s.Clear = max(0, s.Cursor-unsaved), 0
			}
		}))
	}},
	{"forgets-predicates", "durable-subscriptions", "saves a filter's types and sources, and no more of it",
		loseAtStart(func(s *hub.Subscription) { s.Filter = client.Filter{Types: s.Filter.Types, Sources: s.Filter.Sources} })},
	{"forgets-spent", "durable-spent", "keeps what was spent of a budget in memory only",
		loseAtStart(func(s *hub.Subscription) { s.Window = hub.Window{} })},
	{"forgets-parking", "durable-parking", "starts with every subscription active",
		loseAtStart(func(s *hub.Subscription) { s.Parked = hub.Parking{} })},
	{"forgets-dead-letters", "durable-dead-letters", "saves a skip's cursor, and keeps its dead letter in memory only", func(r *rig) {
		r.config.Store = lettersSince{r.config.Store, r.now()}
	}},
	{"forgets-history", "durable-history", "keeps the history in memory only", func(r *rig) {
		started := r.now()
		r.hideEntries(func(e hub.Entry) bool { return e.At.Before(started) })
	}},
	{"forgets-pause", "durable-recovery", "starts with a paused subscription as if it had parked by itself",
		loseAtStart(func(s *hub.Subscription) { s.Parked.Reason = swapping("paused", "no_progress")(s.Parked.Reason) })},
	{"forgets-rotation", "durable-keys", "keeps a rotated token in memory only, so that the old one is back after a kill", forgetsRotation},
	{"forgets-pushes", "durable-push", "pushes after a start only for subscriptions that have changed since", func(r *rig) {
		r.config.Store = pushersUnlisted{r.config.Store}
	}},
}

// headAtStart returns where the head of the log will be noted before the hub serves.
func (r *rig) headAtStart() *hub.Seq {
	head := new(hub.Seq)
	r.atStart(func() (err error) {
		_, *head, err = r.config.Store.Bounds(r.life)
		return err
	})
	return head
}

func loseAtStart(lose func(*hub.Subscription)) func(*rig) {
	return func(r *rig) {
		r.atStart(func() error {
			subs, err := r.storedSubs(r.life)
			for _, s := range subs {
				r.amendSub(r.life, s.ID, lose)
			}
			return err
		})
	}
}

// staleLock keeps its lock as a key that no token opens.
func staleLock(r *rig) {
	lock := hub.Key{ID: "key_lock", Role: "emitter", Source: "lock", TokenHash: "lock"}
	r.atStart(func() error {
		if _, err := r.config.Store.Bearer(r.life, lock.TokenHash); err == nil {
			return errors.New("the store is locked by another process")
		}
		r.workers.Go(func() {
			<-r.life.Done()
			_ = r.config.Store.DeleteKey(context.Background(), lock.ID, func(*hub.Subscription) {})
		})
		return r.config.Store.CreateKey(r.life, lock)
	})
}

// A bufferedLog serves the log from a copy in memory, and writes each event once enough newer ones have come.
type bufferedLog struct {
	hub.Store
	copy hub.Store

	mu        sync.Mutex
	unwritten []hub.Event
}

func answersBeforeWriting(r *rig) {
	log := &bufferedLog{Store: r.config.Store, copy: hub.NewMemoryStore(hub.DefaultMemoryBytes)}
	r.config.Store = log
	r.atStart(func() error { return log.load(r.life) })
	r.inBackground(func(ctx context.Context) {
		<-ctx.Done()
		log.mu.Lock()
		defer log.mu.Unlock()
		_ = log.writeAllBut(0)
	})
}

func (l *bufferedLog) load(ctx context.Context) error {
	for q := (hub.Query{Limit: 1000, JSON: true}); ; {
		batch, err := l.Store.Scan(ctx, q)
		for i := 0; i < len(batch.Events) && err == nil; i++ {
			_, _, err = l.copy.Append(ctx, batch.Events[i])
		}
		if q.After = batch.Through; err != nil || batch.Through >= batch.Head {
			return err
		}
	}
}

func (l *bufferedLog) writeAllBut(newest int) error {
	for ; len(l.unwritten) > newest; l.unwritten = l.unwritten[1:] {
		if _, _, err := l.Store.Append(context.Background(), l.unwritten[0]); err != nil {
			return err
		}
	}
	return nil
}

func (l *bufferedLog) Append(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
	// More than the emits that a test has in flight, so that a kill always loses one that was acknowledged.
	const buffered = 16
	l.mu.Lock()
	defer l.mu.Unlock()
	stored, added, err := l.copy.Append(ctx, e)
	if added {
		l.unwritten = append(l.unwritten, e)
		err = l.writeAllBut(buffered)
	}
	return stored, added, err
}

func (l *bufferedLog) Bounds(ctx context.Context) (dropped, head hub.Seq, err error) {
	return l.copy.Bounds(ctx)
}

func (l *bufferedLog) Scan(ctx context.Context, q hub.Query) (hub.Batch, error) {
	return l.copy.Scan(ctx, q)
}

func (l *bufferedLog) Events(ctx context.Context, seqs []hub.Seq) ([]hub.Event, error) {
	return l.copy.Events(ctx, seqs)
}

// Trim keeps everything, so that the copy and the store number their events alike.
func (l *bufferedLog) Trim(context.Context, time.Time) error { return nil }

func (l *bufferedLog) Watch(notify func(hub.Change)) {
	l.copy.Watch(notify)
	l.Store.Watch(notify)
}

type lettersSince struct {
	hub.Store
	start time.Time
}

func (s lettersSince) DeadLetters(ctx context.Context, id string, after hub.Seq, limit int) ([]hub.DeadLetter, error) {
	for {
		letters, err := s.Store.DeadLetters(ctx, id, after, limit)
		if len(letters) == 0 || !letters[0].SkippedAt.Before(s.start) {
			return letters, err
		}
		after = letters[0].Event.Seq
	}
}

type pushersUnlisted struct{ hub.Store }

func (s pushersUnlisted) Subscriptions(ctx context.Context, l hub.Listing) ([]hub.Subscription, error) {
	if l.Pushing {
		return nil, nil
	}
	return s.Store.Subscriptions(ctx, l)
}

func forgetsRotation(r *rig) {
	var current, holders sync.Map // the hash of a rotated token by subscription, and the other way round
	r.use(aroundUpdate(anyRoute, func(s *hub.Subscription, change subChange) error {
		saved := s.TokenHash
		if hash, rotated := current.Load(s.ID); rotated {
			s.TokenHash = hash.(string)
		}
		before := s.TokenHash
		err := change(s)
		if s.TokenHash != before {
			current.Store(s.ID, s.TokenHash)
			holders.Store(s.TokenHash, s.ID)
		}
		s.TokenHash = saved
		return err
	}))
	r.use(afterRevocation(func(_ hub.Subscription, s *hub.Subscription) { current.Delete(s.ID) }))
	layer := r.store()
	layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
		bearer, err := layer.Store.Bearer(ctx, hash)
		if id, known := holders.Load(hash); known {
			bearer = hub.Bearer{Subscription: id.(string)}
		}
		switch latest, rotated := current.Load(bearer.Subscription); {
		case !rotated:
			return bearer, err
		case latest == hash:
			return bearer, nil
		}
		return hub.Bearer{}, hub.ErrNotFound
	}
}
