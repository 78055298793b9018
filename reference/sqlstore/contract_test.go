package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

const patience = time.Minute

var (
	ctx   = context.Background()
	epoch = time.Date(2026, 1, 5, 9, 30, 0, 123456789, time.UTC)
)

func TestMain(m *testing.M) {
	SetDefaultEventuallyTimeout(patience)
	status := m.Run()
	pgtest.Stop()
	os.Exit(status)
}

func open(t testing.TB, location string) *Store {
	t.Helper()
	s, err := Open(ctx, location, Options{TestClock: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func newFile(t testing.TB) string { return filepath.Join(t.TempDir(), "a b?#%.db") }

// eachStore runs a test of the contract. On PostgreSQL a and b are two replicas; otherwise they are one store.
func eachStore(t *testing.T, test func(g *WithT, a, b hub.Store)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		s := hub.NewMemoryStore(hub.DefaultMemoryBytes)
		test(NewWithT(t), s, s)
	})
	t.Run("sqlite", func(t *testing.T) {
		s := open(t, newFile(t))
		test(NewWithT(t), s, s)
	})
	t.Run("postgres", func(t *testing.T) {
		url := pgtest.Database(t)
		test(NewWithT(t), open(t, url), open(t, url))
	})
}

func event(id string) hub.Event {
	return hub.Event{ID: id, Source: "src", Type: "t", Received: epoch, JSON: []byte(`{"type":"t"}`)}
}

func add(g *WithT, s hub.Store, e hub.Event) hub.Event {
	g.THelper()
	stored, added, err := s.Append(ctx, e)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(added).To(BeTrue())
	return stored
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bounds(s hub.Store) [2]hub.Seq {
	dropped, head, err := s.Bounds(ctx)
	return must([2]hub.Seq{dropped, head}, err)
}

func TestEventsKeepAnyText(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		var long string // too long for an index entry, also when compressed
		for random := rand.New(rand.NewPCG(1, 1)); len(long) < 20_000; {
			long += fmt.Sprintf("%x€", random.Uint64())
		}
		names := [][2]string{{"ab", "c"}, {"a", "bc"}, {"\x00';--", "\x00"}, {long, long + "1"}, {long, long + "2"}}
		for i, name := range names {
			e := hub.Event{Source: name[0], ID: name[1], Type: "t€", Subject: name[0], Received: epoch, JSON: []byte(`{"data":"\u0000"}`)}
			stored := add(g, a, e)
			e.Seq = hub.Seq(i + 1)
			g.Expect(stored).To(Equal(e))
			g.Expect(b.Events(ctx, []hub.Seq{e.Seq})).To(Equal([]hub.Event{e}))

			first, added, err := b.Append(ctx, hub.Event{Source: e.Source, ID: e.ID, Type: "other", JSON: []byte(`{}`)})
			first.JSON = e.JSON
			g.Expect([]any{first, added, err}).To(Equal([]any{e, false, nil}))
		}
		g.Expect(bounds(b)).To(Equal([2]hub.Seq{0, hub.Seq(len(names))}))
	})
}

func TestConcurrentAppendsAppearInOrderAndOnce(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		const events = 200
		var writers sync.WaitGroup
		for w := range 8 { // each event is sent twice, once through each replica
			writers.Go(func() {
				for i := w / 2; i < events; i += 4 {
					_, _, err := []hub.Store{a, b}[w%2].Append(ctx, event(fmt.Sprint(i)))
					g.Expect(err).NotTo(HaveOccurred())
				}
			})
		}
		seen, after := map[string]bool{}, hub.Seq(0)
		g.Eventually(func() hub.Seq {
			batch := must(b.Scan(ctx, hub.Query{After: after, Limit: 50}))
			for _, e := range batch.Events {
				seen[e.ID] = true
			}
			after = batch.Through
			return after
		}).WithPolling(time.Millisecond).Should(BeEquivalentTo(events))
		writers.Wait()
		g.Expect(seen).To(HaveLen(events))
		g.Expect(bounds(a)[1]).To(BeEquivalentTo(events))
	})
}

func TestIndexedScansAgreeWithAPlainList(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		random := rand.New(rand.NewPCG(7, 7))
		word := func() string {
			return []string{"a", "a.", "A", "é", "%", "_"}[random.IntN(6)] + []string{"", "b", "\x00", "\U0010ffff", fmt.Sprint(random.IntN(900))}[random.IntN(5)]
		}
		log := make([]hub.Event, 2500)
		var writers sync.WaitGroup
		for i := range log {
			e := event(fmt.Sprint(i))
			if e.Type, e.Source = word(), word(); i%10 > 0 {
				e.Subject = word() + "/" + e.ID // so many values that a short prefix is not worth the index
			}
			writers.Go(func() { e = add(g, a, e); log[e.Seq-1] = e })
		}
		writers.Wait()
		for range 40 {
			q := hub.Query{By: []hub.Attribute{hub.ByType, hub.BySource, hub.BySubject}[random.IntN(3)], Limit: 20 + random.IntN(300), After: hub.Seq(random.IntN(len(log)))}
			for range 1 + random.IntN(3) {
				q.Patterns = append(q.Patterns, []string{word(), word(), word() + "*", word() + "*", word() + "*", "*"}[random.IntN(6)])
			}
			unwanted := func(e hub.Event) bool {
				text := map[hub.Attribute]string{hub.ByType: e.Type, hub.BySource: e.Source, hub.BySubject: e.Subject}[q.By]
				return text == "" || !slices.ContainsFunc(q.Patterns, func(p string) bool {
					return p == text || strings.HasSuffix(p, "*") && strings.HasPrefix(text, p[:len(p)-1])
				})
			}
			want, got := slices.DeleteFunc(slices.Clone(log[q.After:]), unwanted), []hub.Event{}
			for q.After < hub.Seq(len(log)) {
				batch := must(b.Scan(ctx, q))
				g.Expect(len(batch.Events)).To(BeNumerically("<=", q.Limit))
				g.Expect(batch.Through).To(BeNumerically(">", q.After))
				got, q.After = append(got, slices.DeleteFunc(batch.Events, unwanted)...), batch.Through
			}
			g.Expect(slices.EqualFunc(got, want, func(x, y hub.Event) bool { return x.Seq == y.Seq })).To(BeTrue(), "%#v", q)
		}
		rare := event("rare")
		rare.Type = "rare.one"
		rare = add(g, a, rare)
		batch := must(b.Scan(ctx, hub.Query{Limit: 5, By: hub.ByType, Patterns: []string{"rare.*"}, JSON: true}))
		g.Expect(batch).To(Equal(hub.Batch{Events: []hub.Event{rare}, Through: rare.Seq, Head: rare.Seq}), "the index should leap over the rest")
	})
}

func TestLargeEventsComeInBoundedBatches(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		for i := range 4 {
			e := event(fmt.Sprint(i))
			e.JSON = bytes.Repeat([]byte("x"), hub.BatchBytes/2+1)
			add(g, a, e)
		}
		g.Expect(len(must(b.Events(ctx, []hub.Seq{1, 2, 3, 4})))).To(Equal(2))
		for _, by := range []hub.Attribute{"", hub.ByType} {
			batch := must(b.Scan(ctx, hub.Query{Limit: 10, JSON: true, By: by, Patterns: []string{"t"}}))
			g.Expect([]hub.Seq{hub.Seq(len(batch.Events)), batch.Through, batch.Head}).To(Equal([]hub.Seq{2, 2, 4}))
		}
	})
}

func fullSubscription() hub.Subscription {
	return hub.Subscription{
		ID: "sub_1", TokenHash: "hash", Cursor: 1, Delivered: 2, Clear: 3,
		Filter:       client.Filter{Types: []string{"a\x00*"}, Where: []client.Predicate{{Path: "/data", Op: "eq", Value: []byte(`["<",9007199254740993]`)}}},
		BatchWindowS: 0.1, MinIntervalS: 2, LeaseS: 3, Budget: client.Budget{Wakes: 4, PerS: 5}, ParkAfter: 6, Unanswered: 7, LastWake: epoch,
		Webhook: hub.Webhook{URL: "https://agent.example", Secret: "whsec_x", RetryS: 1, MaxAttempts: 2, Topic: "https://hub.example"},
		Window:  hub.Window{Opened: epoch, Spent: 3}, Lease: hub.Lease{Wake: "wk_1", Until: epoch},
		Parked: hub.Parking{Reason: "gone", At: epoch}, Retry: hub.Retry{Wake: "wk_1", NotBefore: epoch, Failures: 2},
	}
}

func TestSubscriptionLifecycle(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		sub := fullSubscription()
		g.Expect(a.CreateSubscription(ctx, sub)).To(Succeed())
		g.Expect(b.Subscription(ctx, sub.ID)).To(Equal(sub))
		g.Expect(b.Bearer(ctx, "hash")).To(Equal(hub.Bearer{Subscription: sub.ID}))

		letters := []hub.DeadLetter{
			{Event: hub.Event{Seq: 9, JSON: []byte(`{}`)}, Reason: "\x00€", By: "operator", SkippedAt: epoch},
			{Event: hub.Event{Seq: 10, JSON: []byte(`{}`)}, By: "key_1", SkippedAt: epoch},
		}
		refused := errors.New("refused")
		change := func(outcome error) func(*hub.Subscription) error {
			return func(s *hub.Subscription) error { s.TokenHash, s.Skipped = "rotated", letters; return outcome }
		}
		g.Expect(a.Update(ctx, sub.ID, change(refused))).Error().To(MatchError(refused))
		g.Expect(b.Subscription(ctx, sub.ID)).To(Equal(sub))
		g.Expect(b.DeadLetters(ctx, sub.ID, 0, 10)).To(BeEmpty())

		sub.TokenHash = "rotated"
		g.Expect(a.Update(ctx, sub.ID, change(nil))).To(Equal(sub))
		g.Expect(b.Bearer(ctx, "hash")).Error().To(MatchError(hub.ErrNotFound))
		g.Expect(b.DeadLetters(ctx, sub.ID, 0, 1)).To(Equal(letters[:1]))
		g.Expect(b.DeadLetters(ctx, sub.ID, 9, 10)).To(Equal(letters[1:]))

		g.Expect(a.DeleteSubscription(ctx, sub.ID)).To(Succeed())
		g.Expect(b.DeleteSubscription(ctx, sub.ID)).To(MatchError(hub.ErrNotFound))
		g.Expect(b.Update(ctx, sub.ID, change(nil))).Error().To(MatchError(hub.ErrNotFound))
		g.Expect(b.Bearer(ctx, "rotated")).Error().To(MatchError(hub.ErrNotFound))
		g.Expect(b.DeadLetters(ctx, sub.ID, 0, 10)).To(BeEmpty())
	})
}

func TestUpdatesAreAtomicAndMayReadTheLog(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: "sub"})).To(Succeed())
		counts := make([]int, 100)
		var updaters sync.WaitGroup
		for i := range counts {
			store := []hub.Store{a, b}[i%2]
			updaters.Go(func() {
				counts[i] = must(store.Update(ctx, "sub", func(s *hub.Subscription) error {
					s.Unanswered++
					_, err := store.Scan(ctx, hub.Query{Limit: 1})
					return err
				})).Unanswered
			})
		}
		updaters.Wait()
		slices.Sort(counts)
		g.Expect(slices.Compact(counts)).To(HaveLen(100))
		g.Expect(must(b.Subscription(ctx, "sub")).Unanswered).To(Equal(100))
	})
}

func TestKeysOwnSubscriptions(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		keys := []hub.Key{{ID: "key_B", Role: "subscriber", Sources: []string{"s"}, TokenHash: "h1"}, {ID: "key_a", Role: "emitter", Source: "s", TokenHash: "h2"}}
		g.Expect(errors.Join(a.CreateKey(ctx, keys[1]), a.CreateKey(ctx, keys[0]))).To(Succeed())
		g.Expect(b.Keys(ctx, "", 10)).To(Equal(keys))
		g.Expect(b.Keys(ctx, "", 1)).To(Equal(keys[:1]))
		g.Expect(b.Keys(ctx, "key_B", 10)).To(Equal(keys[1:]))
		g.Expect(b.Bearer(ctx, "h1")).To(Equal(hub.Bearer{Key: keys[0]}))

		subs := []hub.Subscription{{ID: "s1", Owner: "key_B"}, {ID: "s2", Webhook: hub.Webhook{URL: "u"}}, {ID: "s3", Owner: "key_B"}}
		for _, s := range slices.Backward(subs) {
			g.Expect(a.CreateSubscription(ctx, s)).To(Succeed())
		}
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 2})).To(Equal(subs[:2]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Owner: "key_B", After: "s1"})).To(Equal(subs[2:]))
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9, Pushing: true})).To(Equal(subs[1:2]))
		g.Expect(b.Bearer(ctx, "")).Error().To(MatchError(hub.ErrNotFound))

		revoke := func(s *hub.Subscription) { s.Owner, s.Unanswered = "", 1 }
		g.Expect(a.DeleteKey(ctx, "key_B", revoke)).To(Succeed())
		g.Expect(b.Subscriptions(ctx, hub.Listing{Limit: 9})).To(Equal([]hub.Subscription{{ID: "s1", Unanswered: 1}, subs[1], {ID: "s3", Unanswered: 1}}))
		g.Expect(b.Bearer(ctx, "h1")).Error().To(MatchError(hub.ErrNotFound))
		g.Expect(b.DeleteKey(ctx, "key_B", revoke)).To(MatchError(hub.ErrNotFound))
		g.Expect(b.CreateSubscription(ctx, hub.Subscription{ID: "s4", Owner: "key_B"})).To(MatchError(hub.ErrNotFound))
	})
}

func TestTrimKeepsWhatIsYoungOrNeeded(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		for i := range 6 {
			e := event(fmt.Sprint(i + 1))
			e.Received = epoch.Add(time.Duration(i+1) * time.Hour)
			add(g, a, e)
		}
		g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: "sub", Cursor: 1, Clear: 2})).To(Succeed())
		g.Expect(a.Trim(ctx, epoch.Add(5*time.Hour))).To(Succeed())
		g.Expect(bounds(b)).To(Equal([2]hub.Seq{2, 6}))
		g.Expect(a.DeleteSubscription(ctx, "sub")).To(Succeed())
		g.Expect(a.Trim(ctx, epoch.Add(5*time.Hour))).To(Succeed())
		g.Expect(bounds(b)).To(Equal([2]hub.Seq{4, 6}))
		g.Expect(b.Events(ctx, []hub.Seq{4, 5})).To(HaveExactElements(HaveField("ID", "5")))
		for _, by := range []hub.Attribute{"", hub.ByType} {
			g.Expect(must(b.Scan(ctx, hub.Query{Limit: 9, By: by, Patterns: []string{"t"}})).Events).To(HaveLen(2))
		}
		g.Expect(a.Trim(ctx, epoch.Add(99*time.Hour))).To(Succeed())
		g.Expect(add(g, b, event("1")).Seq).To(BeEquivalentTo(7), "no seq is given twice")
	})
}

// watch records what a store announces.
func watch(s hub.Store) (heard func() []hub.Change) {
	var mu sync.Mutex
	var changes []hub.Change
	s.Watch(func(c hub.Change) { mu.Lock(); defer mu.Unlock(); changes = append(changes, c) })
	return func() []hub.Change { mu.Lock(); defer mu.Unlock(); return slices.Clone(changes) }
}

func awaitListening(g *WithT, s hub.Store) {
	if s, ok := s.(*Store); ok && s.cluster != nil {
		g.Eventually(s.cluster.heard.Load).ShouldNot(BeNil())
	}
}

func TestChangesAreAnnounced(t *testing.T) {
	eachStore(t, func(g *WithT, a, b hub.Store) {
		awaitListening(g, b)
		heard := watch(b)
		add(g, a, event("1"))
		g.Expect(a.CreateSubscription(ctx, hub.Subscription{ID: "sub"})).To(Succeed())
		must(a.Update(ctx, "sub", func(s *hub.Subscription) error { s.Webhook.URL = "u"; return nil }))
		must(a.Update(ctx, "sub", func(*hub.Subscription) error { return nil }))
		g.Expect(a.DeleteSubscription(ctx, "sub")).To(Succeed())
		g.Eventually(heard).Should(ContainElement(hub.Change{Head: 1}))
		g.Eventually(func() []hub.Change {
			return slices.DeleteFunc(heard(), func(c hub.Change) bool { return c.Subscription == "" })
		}).Should(Equal([]hub.Change{{Subscription: "sub"}, {Subscription: "sub", Pushing: true}, {Subscription: "sub", Deleted: true}}))
	})
}
