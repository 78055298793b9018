package sqlstore

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
)

func TestTheTailAnswersAsTheFileDoes(t *testing.T) {
	t.Parallel()
	g, s, random := NewWithT(t), open(t, newFile(t)), rand.New(rand.NewPCG(3, 3))
	fromTail := 0
	for i := range 200 {
		e := event(fmt.Sprint(random.IntN(1000))) // some are repeats
		e.Received = time.Now()
		if random.IntN(20) == 0 {
			e.JSON = make([]byte, 1+random.IntN(tailBytes*3/2))
		}
		_, _, err := s.Append(ctx, e)
		g.Expect(err).NotTo(HaveOccurred())
		if i%90 == 89 {
			g.Expect(s.Trim(ctx, time.Now())).To(Succeed())
		}
		head := bounds(s)[1]
		q := hub.Query{After: max(0, head-hub.Seq(random.IntN(30))), Limit: 1 + random.IntN(20), JSON: true}
		batch, complete := s.tail.scan(q)
		if !complete {
			continue
		}
		fromTail++
		want, _, err := s.readEvents(ctx, true, `seq > $1 ORDER BY seq LIMIT $2`, q.After, q.Limit)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(append([]hub.Event(nil), batch.Events...)).To(Equal(want))
		g.Expect([]hub.Seq{batch.Through, batch.Head}).To(Equal([]hub.Seq{q.After + hub.Seq(len(want)), head}))
	}
	g.Expect(fromTail).To(BeNumerically(">", 50))
}

func TestTheTailIsBounded(t *testing.T) {
	g := NewWithT(t)
	for bytes, want := range map[int]int{1: tailEvents, tailBytes / 4: 4, tailBytes + 1: 0} {
		var end tail
		for seq := range hub.Seq(2 * tailEvents) {
			end.extend(seq+1, []hub.Event{{Seq: seq + 1, JSON: make([]byte, 1, bytes)}})
		}
		g.Expect(end.events).To(HaveLen(want))
	}
}

func TestWaitersNeedNoConnection(t *testing.T) {
	t.Parallel()
	g, s := NewWithT(t), open(t, newFile(t))
	sub := fullSubscription()
	g.Expect(s.CreateSubscription(ctx, sub)).To(Succeed())
	g.Expect(s.Subscription(ctx, sub.ID)).To(Equal(sub))
	g.Expect(s.readers.Close()).To(Succeed())
	e := add(g, s, event("1"))
	g.Expect(s.Scan(ctx, hub.Query{Limit: 9, JSON: true})).To(HaveField("Events", []hub.Event{e}))
	g.Expect(s.Update(ctx, sub.ID, func(*hub.Subscription) error { return nil })).To(Equal(sub))
}

func TestTheCacheKeepsNothingStale(t *testing.T) {
	g := NewWithT(t)
	c := rowCache{byID: map[string]*cachedRow{}, changing: map[string]bool{}}
	change := []hub.Change{{Subscription: "a"}}
	get := func(stored int64, meanwhile func()) int64 {
		return must(c.get("a", func() (row, error) { meanwhile(); return row{revision: stored}, nil })).revision
	}
	_, err := c.get("a", func() (row, error) { return row{}, errors.New("the disk failed") })
	g.Expect(err).To(HaveOccurred())
	g.Expect(get(1, func() { c.bypass(change); c.bypass(nil) })).To(BeEquivalentTo(1))
	g.Expect(get(2, func() {})).To(BeEquivalentTo(2), "a commit overtook the read before")
	g.Expect(get(0, func() {})).To(BeEquivalentTo(2), "known")
	c.bypass(change)
	g.Expect(get(2, func() {})).To(BeEquivalentTo(2))
	g.Expect(get(3, func() {})).To(BeEquivalentTo(3), "the commit shows before it returns")
	c.bypass(nil)

	large := row{state: make([]byte, cacheBytes/8)}
	for i := range 20 {
		must(c.get(fmt.Sprint(i), func() (row, error) { return large, nil }))
	}
	g.Expect(c.byID).To(HaveLen(3))
}

func TestOnlyLargeReadsWaitForAPlace(t *testing.T) {
	t.Parallel()
	g, s := NewWithT(t), open(t, newFile(t))
	small, large := event("small"), event("large")
	large.JSON = make([]byte, bulkBytes)
	small, large = add(g, s, small), add(g, s, large)
	for range cap(s.bulk) {
		s.bulk <- struct{}{}
	}
	read := make(chan []hub.Event, 1)
	go func() { read <- must(s.Events(ctx, []hub.Seq{large.Seq})) }()
	g.Expect(s.Events(ctx, []hub.Seq{small.Seq})).To(HaveLen(1))
	g.Consistently(read).WithTimeout(50 * time.Millisecond).ShouldNot(Receive())
	<-s.bulk
	g.Eventually(read).Should(Receive(HaveLen(1)))
	g.Expect(s.bulk).To(HaveLen(cap(s.bulk) - 1))
}
