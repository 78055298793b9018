package sqlstore

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// These tests hold each store to the contract of hub.ExtendedStore.

func historyOf(s hub.Store, id string, below int64, limit int) []hub.Entry {
	return must(s.(hub.ExtendedStore).History(ctx, id, below, limit))
}

func wholeHistory(s hub.Store, id string) []hub.Entry {
	return historyOf(s, id, math.MaxInt64, 10*hub.HistoryKept)
}

// entry has every member, and text that a database might not keep.
func entry(number int64) hub.Entry {
	return hub.Entry{Number: number, Entry: client.Entry{
		At: epoch, Kind: "outcome", By: "key_1", Pending: int(number), From: "1", To: "2", Reason: "r",
		Outcome: client.Outcome{Wake: "wk", Status: "done", CostUSD: new(0.1), Note: "\x00<€'"},
	}}
}

// entries go from the newest down to the oldest.
func entries(newest, oldest int64) (list []hub.Entry) {
	for number := newest; number >= oldest; number-- {
		list = append(list, entry(number))
	}
	return list
}

// writes is a change that adds so many entries.
func writes(count int) func(*hub.Subscription) error {
	return func(s *hub.Subscription) error {
		for range count {
			s.Entries++
			s.Written = append(s.Written, entry(s.Entries))
		}
		return nil
	}
}

func TestEachKeyHasNamesOfItsOwn(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		g.Expect(a.CreateKey(ctx, hub.Key{ID: "key", TokenHash: "h"})).To(Succeed())
		const name = "n\x00';é"
		subs := []hub.Subscription{
			{ID: "s1", Name: name},
			{ID: "s2", Name: name, NamedBy: "key", Owner: "key"},
			{ID: "s3", Name: "N\x00';é"},
			{ID: "s4", Name: name + " "},
			{ID: "s5"},
			{ID: "s6"},
		}
		for _, s := range subs {
			g.Expect(a.CreateSubscription(ctx, s)).To(Succeed())
		}
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Name: name})).To(Equal(subs[:2]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 1, Name: name})).To(Equal(subs[:1]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Name: name, After: "s1"})).To(Equal(subs[1:2]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Name: name, Owner: "key"})).To(Equal(subs[1:2]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Name: "n"})).To(BeEmpty())

		again := hub.Subscription{ID: "s7", Name: name, TokenHash: "unused"}
		must(a.Update(ctx, "s1", writes(1)))
		g.Expect(b.CreateSubscription(ctx, again)).To(MatchError(hub.ErrNameTaken))
		g.Expect(b.Subscription(ctx, again.ID)).Error().To(MatchError(hub.ErrNotFound))
		g.Expect(b.Bearer(ctx, again.TokenHash)).Error().To(MatchError(hub.ErrNotFound))

		g.Expect(a.DeleteKey(ctx, "key", func(s *hub.Subscription) { s.Owner = "" })).To(Succeed())
		g.Expect(a.DeleteSubscription(ctx, "s1")).To(Succeed())
		g.Expect(b.CreateSubscription(ctx, again)).To(Succeed(), "a revoked key's name is not the operator's")
		g.Expect(a.Subscriptions(ctx, hub.Listing{Limit: 9, Name: name})).
			To(HaveExactElements(HaveField("ID", "s2"), HaveField("ID", "s7")))
	})
}

func TestOfManyAtOnceOneGetsAName(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		results := make([]error, 16)
		var creators sync.WaitGroup
		for i := range results {
			creators.Go(func() {
				results[i] = []hub.Store{a, b}[i%2].CreateSubscription(ctx, hub.Subscription{ID: fmt.Sprint(i), Name: "n"})
			})
		}
		creators.Wait()
		taken := func(err error) bool { return errors.Is(err, hub.ErrNameTaken) }
		g.Expect(slices.DeleteFunc(results, taken)).To(Equal([]error{nil}))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 99})).To(HaveLen(1))
	})
}

func TestHistoryIsKeptAndPaged(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		for _, id := range []string{"sub", "other"} {
			g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: id})).To(Succeed())
			g.Expect(a.Update(ctx, id, writes(5))).To(Equal(hub.Subscription{ID: id, Entries: 5}))
		}
		g.Expect(historyOf(b, "sub", math.MaxInt64, 2)).To(Equal(entries(5, 4)))
		g.Expect(historyOf(b, "sub", 4, 2)).To(Equal(entries(3, 2)))
		g.Expect(historyOf(b, "sub", 2, 2)).To(Equal(entries(1, 1)))
		g.Expect(historyOf(b, "sub", 1, 2)).To(BeEmpty())

		must(a.Update(ctx, "sub", writes(hub.HistoryKept)))
		g.Expect(wholeHistory(b, "sub")).To(Equal(entries(hub.HistoryKept+5, 6)))
		g.Expect(historyOf(b, "sub", 8, 5)).To(Equal(entries(7, 6)))

		g.Expect(a.DeleteSubscription(ctx, "sub")).To(Succeed())
		g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: "sub"})).To(Succeed())
		g.Expect(wholeHistory(b, "sub")).To(BeEmpty())
		g.Expect(wholeHistory(b, "other")).To(Equal(entries(5, 1)))
	})
}

func TestAnEntryIsFiledWithItsChangeOrNotAtAll(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: "sub"})).To(Succeed())
		refused := errors.New("refused")
		var updaters sync.WaitGroup
		behind := make([]int64, 60)
		for i := range behind {
			updaters.Go(func() {
				_, _ = []hub.Store{a, b}[i%2].Update(ctx, "sub", func(s *hub.Subscription) error {
					if _ = writes(1)(s); i%3 == 0 {
						s.Written[len(s.Written)-1].Note = "of a refused change"
						return refused
					}
					return nil
				})
				seen := must(b.Subscription(ctx, "sub")).Entries
				behind[i] = seen - int64(len(wholeHistory(a, "sub")))
			})
		}
		updaters.Wait()
		g.Expect(behind).To(HaveEach(BeNumerically("<=", 0)), "a change was seen before its entry")
		g.Expect(wholeHistory(b, "sub")).To(Equal(entries(40, 1)))
	})
}

func TestDeletingAKeyFilesItsEntries(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		g.Expect(a.CreateKey(ctx, hub.Key{ID: "key", TokenHash: "h"})).To(Succeed())
		for id, owner := range map[string]string{"s1": "key", "s2": "key", "s3": ""} {
			g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: id, Owner: owner})).To(Succeed())
		}
		must(a.Update(ctx, "s1", writes(1)))
		g.Expect(a.DeleteKey(ctx, "key", func(s *hub.Subscription) { s.Owner = ""; _ = writes(1)(s) })).To(Succeed())
		g.Expect(b.Subscription(ctx, "s2")).To(Equal(hub.Subscription{ID: "s2", Entries: 1}))
		must(b.Update(ctx, "s1", writes(1)))
		g.Expect(wholeHistory(b, "s1")).To(Equal(entries(3, 1)))
		g.Expect(wholeHistory(b, "s2")).To(Equal(entries(1, 1)))
		g.Expect(wholeHistory(b, "s3")).To(BeEmpty())
	})
}

func TestResolvingTakesOffExactlyOneDeadLetter(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		var letters []hub.DeadLetter
		for seq := range hub.Seq(3) {
			letters = append(letters, hub.DeadLetter{Event: hub.Event{Seq: seq + 1, JSON: []byte(`{}`)}, SkippedAt: epoch})
		}
		for _, id := range []string{"sub", "other"} {
			g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: id})).To(Succeed())
			must(a.Update(ctx, id, func(s *hub.Subscription) error { s.Skipped = slices.Clone(letters); return nil }))
		}
		resolve := func(result error, seqs ...hub.Seq) (hub.Subscription, error) {
			return a.Update(ctx, "sub", func(s *hub.Subscription) error { s.Resolved = seqs; return result })
		}
		refused := errors.New("refused")
		g.Expect(resolve(refused, 1)).Error().To(MatchError(refused))
		for range 2 {
			g.Expect(resolve(nil, 2, 99)).To(Equal(hub.Subscription{ID: "sub"}))
			g.Expect(b.DeadLetters(ctx, "sub", 0, 9)).To(Equal([]hub.DeadLetter{letters[0], letters[2]}))
		}
		g.Expect(b.DeadLetters(ctx, "other", 0, 9)).To(Equal(letters))
	})
}

func TestABackupKeepsNamesAndHistory(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, g *WithT, source string) {
		s, backup := open(t, source), newFile(t)
		g.Expect(s.CreateSubscription(ctx, hub.Subscription{ID: "named", Name: "n\x00é", NamedBy: "key"})).To(Succeed())
		for _, id := range []string{"plain", "plain too"} {
			g.Expect(s.CreateSubscription(ctx, hub.Subscription{ID: id})).To(Succeed())
		}
		named := must(s.Update(ctx, "named", writes(3)))
		g.Expect(Backup(ctx, source, backup)).To(Succeed())

		eachDatabase(t, func(t *testing.T, g *WithT, location string) {
			must(Restore(ctx, backup, location))
			s := open(t, location)
			g.Expect(s.Subscriptions(ctx, hub.Listing{Limit: 9, Name: named.Name})).To(HaveExactElements(named))
			named := named
			named.ID = "again"
			g.Expect(s.CreateSubscription(ctx, named)).To(MatchError(hub.ErrNameTaken))
			must(s.Update(ctx, "named", writes(1)))
			g.Expect(wholeHistory(s, "named")).To(Equal(entries(4, 1)))
		})
	})
}

const releasedSamples = "../../internal/compat/testdata/0.1.0/"

func TestAReleasedDatabaseIsBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	sample := must(os.ReadFile(releasedSamples + "sqlite/hub.db"))
	copyOfSample := func() string {
		file := newFile(t)
		NewWithT(t).Expect(os.WriteFile(file, sample, 0o600)).To(Succeed())
		return file
	}
	migrated := open(t, copyOfSample())
	want := must(migrated.Subscriptions(ctx, hub.Listing{Limit: 99}))
	wantEvents := must(migrated.Scan(ctx, hub.Query{Limit: 999, JSON: true})).Events

	g, released, backup := NewWithT(t), copyOfSample(), newFile(t)
	g.Expect(want).NotTo(BeEmpty())
	g.Expect(Backup(ctx, released, backup)).To(Succeed())
	g.Expect(os.ReadFile(released)).To(Equal(sample), "a backup must not migrate the file of a running hub")
	for _, file := range []string{backup, released} {
		eachDatabase(t, func(t *testing.T, g *WithT, location string) {
			must(Restore(ctx, file, location))
			s := open(t, location)
			g.Expect(s.Subscriptions(ctx, hub.Listing{Limit: 99})).To(Equal(want))
			g.Expect(must(s.Scan(ctx, hub.Query{Limit: 999, JSON: true})).Events).To(Equal(wantEvents))
			must(s.Update(ctx, want[0].ID, writes(1)))
			g.Expect(wholeHistory(s, want[0].ID)).To(Equal(entries(1, 1)))
		})
	}
}

func TestAReleasedPostgreSQLDatabaseIsBackedUp(t *testing.T) {
	t.Parallel()
	g, url, backup, restored := NewWithT(t), pgtest.Database(t), newFile(t), newFile(t)
	pgtest.Exec(t, url, string(must(os.ReadFile(releasedSamples+"postgresql/hub.sql"))))
	g.Expect(Backup(ctx, url, backup)).To(Succeed())
	must(Restore(ctx, backup, restored))
	want := must(open(t, url).Subscriptions(ctx, hub.Listing{Limit: 99}))
	g.Expect(want).NotTo(BeEmpty())
	g.Expect(open(t, restored).Subscriptions(ctx, hub.Listing{Limit: 99})).To(Equal(want))
}
