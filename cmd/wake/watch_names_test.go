package main

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

func underName(types string) []string {
	if types == "" {
		return []string{"--echo", "--name", "q"}
	}
	return []string{"--echo", "--name", "q", "--types", types}
}

// In the first release, each of these command lines had a subscription of its own, with just its types.
func TestEachListOfTypesUnderANameHasItsOwnSubscription(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	hub, _ := l.operator()
	key, lists := l.subscriberKey(), []string{"chore.*", "", "task.*"}
	first, ids := l.elsewhere(key), map[string]string{}
	for i, types := range lists {
		watcher, id := first.watch(underName(types)...)
		ids[types] = id
		g.Expect(hub.Subscription(t.Context(), id)).To(HaveField("Filter.Types", ConsistOf(strings.Fields(types))))
		g.Expect(strings.Contains(watcher.printed(), "belongs to subscription "+ids["chore.*"])).To(Equal(i > 0))
		defer watcher.Stop(10 * time.Second)
	}
	first.refuses("another `wake watch` is running", append([]string{"watch"}, underName("")...)...)

	t.Log("the same commands find them on a new machine, in any order")
	second := l.elsewhere(key)
	for _, types := range []string{"", "task.*", "chore.*"} {
		_, id := second.watch(underName(types)...)
		g.Expect(id).To(Equal(ids[types]))
	}

	t.Log("and also when the name itself has become free")
	l.run("sub", "delete", ids["chore.*"])
	_, id := l.elsewhere(key).watch(underName("task.*")...)
	g.Expect(id).To(Equal(ids["task.*"]))

	t.Log("the operator sees those names, but has its own")
	_, id = l.watch(underName("task.*")...)
	g.Expect(hub.Subscription(t.Context(), id)).To(HaveField("Name", "q"))
	g.Expect(hub.Subscriptions(t.Context())).To(HaveLen(3))
}

func TestOtherTypesOnAnotherMachineLeaveTheFirstAlone(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	key := l.subscriberKey()
	tasks, id := l.elsewhere(key).watch(underName("task.*")...)
	all, other := l.elsewhere(key).watch(underName("*")...)
	g.Expect(other).NotTo(Equal(id))
	g.Expect(all.printed()).To(ContainSubstring("belongs to subscription " + id + ", for the types task.*"))
	l.emit("both")
	tasks.await(`\(id both\)`)
	all.await(`\(id both\)`)
}

func TestTheNameAloneGoesOnAndSaysWithWhichTypes(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	key := l.subscriberKey()
	_, id := l.elsewhere(key).watch(underName("task.*")...)
	moved := l.elsewhere(key)
	for _, types := range []string{"", "", "task.*", ""} {
		watcher, found := moved.watch(underName(types)...)
		watcher.Stop(10 * time.Second)
		g.Expect(found).To(Equal(id))
		g.Expect(strings.Contains(watcher.printed(), `"q" gets only the types task.*`)).To(Equal(types == ""))
	}
}

func TestTheTypesOfAKeyDoNotJoinTwoCommandLines(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	hub, _ := l.operator()
	for _, lists := range [][]string{{"", "task.*"}, {"task.*", ""}} {
		key, err := hub.CreateKey(t.Context(), client.Key{Role: "subscriber", Types: []string{"task.*"}})
		g.Expect(err).NotTo(HaveOccurred())
		machine := l.elsewhere(key.Token)
		_, first := machine.watch(underName(lists[0])...)
		_, second := machine.watch(underName(lists[1])...)
		g.Expect(second).NotTo(Equal(first))
	}
}

func TestANameThatNoHubTakesStillWorks(t *testing.T) {
	l := newLaptop(t)
	key := l.subscriberKey()
	for _, name := range []string{strings.Repeat("ü", 256), "a\tb", "latin\xfc"} {
		_, id := l.elsewhere(key).watch("--echo", "--name", name)
		_, found := l.elsewhere(key).watch("--echo", "--name", name)
		NewWithT(t).Expect(found).To(Equal(id))
	}
}
