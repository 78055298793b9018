package hub

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// Each of these requests is harmless by itself, and many at once take a hub that does not count them.

// expectToOutlastStalledUploads asks nothing of the hub until the uploads have ended, since they may take all of its
// workers. How it answers them is not judged.
func expectToOutlastStalledUploads(hub *Hub) {
	sub := hub.Subscribe()
	data := `"` + noise(hub, hub.RoomForData(1<<20)) + `"`
	// The event is invalid, so that the log stays small even if a last byte gets through.
	upload := hub.Admit(EmitRequest(hub.Written(data, Object{"specversion": "none"})))
	upload.SplitAt = len(upload.Body) - 1
	uploads := hub.Few(400)

	connections := hub.NewConnections() // a refusal of these says nothing about the run's pace
	defer connections.Close()
	stalling, hangUp := context.WithTimeout(hub.Context(), hub.Slack)
	defer hangUp()
	var onTheirWay, sending sync.WaitGroup
	onTheirWay.Add(uploads)
	sent := make([]*check.Exchange, uploads)
	for i := range uploads {
		sending.Go(func() {
			arrived := sync.OnceFunc(onTheirWay.Done)
			defer arrived()
			own := upload
			own.Between = func() {
				arrived()
				<-stalling.Done()
			}
			sent[i], _ = connections.Send(stalling, own, hub.Slack)
		})
	}
	onTheirWay.Wait()
	hub.Sleep(time.Second) // for the hub to read what the network still holds
	hangUp()
	sending.Wait()
	// If the hub has died, the report blames the first request that got no answer.
	if first := sent[0]; first.Status == 0 {
		first.Err = fmt.Sprintf("one of %d uploads that stalled before their last byte", uploads)
		hub.Record(first)
	}

	after := fmt.Sprintf("after %d uploads of %d KiB had stalled", uploads, len(upload.Body)>>10)
	Expect(hub.TryEmit()).To(BeAccepted(), "a good emit %s", after)
	Expect(sub.Poll()).To(BeAPing(), "a wait %s", after)
}

// A longList is a filter with about as many items as a hub takes. Its last item decides whether an event matches.
type longList struct {
	items, requirement string
	// lengths are tried in turn, until the hub takes one.
	lengths []int
	filter  func(length int, unique string) Object
}

func expectToOutlastLongLists(hub *Hub) {
	manySources := func(length int, unique string) Object {
		sources := make([]string, length)
		for i := range sources {
			sources[i] = unique + "." + strconv.FormatInt(int64(i), 36)
		}
		return Object{"sources": append(sources, hub.Name("wanted"))}
	}
	manyPredicates := func(length int, unique string) Object {
		where := make([]Object, length)
		for i := range where {
			where[i] = Object{"path": fmt.Sprintf("/data/%s.%d", unique, i), "op": "exists", "value": false}
		}
		return Object{"where": append(where, Object{"path": "/source", "op": "eq", "value": hub.Name("wanted")})}
	}
	longList{"sources", "filter-sources", List(28_000, 4000, 500, 250, 31), manySources}.expectOutlasted(hub)
	if hub.HasFilters() {
		longList{"predicates", "filter-all-hold", List(4000, 500, 60, 15), manyPredicates}.expectOutlasted(hub)
	}
}

// expectOutlasted holds a wait on each of many such subscriptions, and sends them two large events.
func (l longList) expectOutlasted(hub *Hub) {
	lists := &bulk{hub: hub, path: "/subscriptions"}
	for _, length := range l.lengths {
		lists.forms = append(lists.forms, func(unique string) Object {
			return hub.Request(Filter(Merged(l.filter(length, unique), Object{"types": hub.Names(l.items)})))
		})
	}
	var subs []*Subscription
	hub.InBulk(func() {
		for range hub.Few(32) {
			_, made := lists.add()
			if len(subs) == 0 { // the last length is one that every hub has to take
				made.Need(l.requirement, http.StatusCreated)
			} else if !made.Succeeded() {
				return
			}
			subs = append(subs, hub.Adopt(made))
		}
	})
	f := hostileFilter{title: fmt.Sprintf("%d subscriptions that each have a long list of %s", len(subs), l.items)}
	waiting := hub.Go(func() {
		hub.Together(len(subs), func(i int) { f.send(hub, subs[i].WaitRequest("5")) })
	})
	hub.Sleep(time.Second) // for the hub to take up the waits
	data := `{"a":"` + strings.Repeat("a", hub.RoomForData(1<<20)) + `"}`
	stored := true
	for _, source := range List("unwanted", "wanted") {
		emitted := f.send(hub, EmitRequest(hub.Written(data, hub.OfType(l.items), hub.From(source))))
		stored = stored && emitted.Succeeded()
	}
	waiting()
	if shown := f.send(hub, GetRequest(subs[0].Path)); stored && shown.Succeeded() {
		hub.Under(l.requirement).Expect(Body[View](shown).Pending).To(HaveValue(Equal(1)),
			"pending, after two events that only the last of many %s tells apart", l.items)
	} else {
		hub.Say("the hub served on but refused a request, so its matching of many %s was not tried", l.items)
	}
	for _, sub := range subs {
		hub.Delete(sub.Path)
	}
	Expect(hub.TryEmit()).To(BeAccepted(), "a good emit after %s", f.title)
}
