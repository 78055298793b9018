package hub

import (
	"sync"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// expectSlowRequestsRevoked deletes a key while the hub waits for the rest of its request, whose token it may have
// checked already. The request may count as the earlier of the two, but nothing that it makes outlives the key.
func expectSlowRequestsRevoked(hub *Hub) {
	const why = "after a key was deleted in the middle of its request"
	interrupt := func(request func(sub *Subscription) transport.Request) (*Subscription, *Answer) {
		key := hub.SubscriberKey()
		sub := hub.As(key.Token).Subscribe(hub.Only("slow"))
		return sub.As(hub.Token), sendAround(sub.Hub, request(sub), func() { hub.Revoke(key) })
	}

	_, made := interrupt(func(*Subscription) transport.Request {
		return PostRequest("/subscriptions", hub.Request(hub.Only("late")))
	})
	if made.Succeeded() {
		sub := hub.Adopt(made)
		Expect(sub.As(sub.OwnToken()).Get()).To(BeUnauthorized(), "the token of a new subscription, "+why)
		if hub.HasEconomics() {
			NeedMembers(sub.Get(), ParkedAs("revoked"), "revocation-parks")
		}
	}

	sub, rotated := interrupt(func(sub *Subscription) transport.Request {
		return PostRequest(sub.Path+"/token", Object{})
	})
	if token := Body[Key](rotated).Token; rotated.Succeeded() && token != "" {
		Expect(sub.As(token).Get()).To(BeUnauthorized(), "the token from a rotation, "+why)
	}

	var e Event
	sub, acked := interrupt(func(sub *Subscription) transport.Request {
		e = hub.EmitType("slow")
		sub.Read()
		return PostRequest(sub.Path+"/ack", Object{"cursor": e.Seq})
	})
	if acked.Succeeded() {
		sub.NeedCursorAt(e, "ack-moves")
	} else if acked.Status/100 == 4 {
		sub.ExpectCursor(sub.Initial, why+", which was refused")
	}
}

// sendAround makes a change between the two halves of a request's body. A hub that needs no body may answer before
// the second half and hang up, so the answer may be none.
func sendAround(hub *Hub, request transport.Request, change func()) *Answer {
	halfway, changed := make(chan struct{}), make(chan struct{})
	proceed := sync.OnceFunc(func() { close(halfway) })
	request.SplitAt = len(request.Body) / 2
	request.Between = func() {
		proceed()
		select {
		case <-changed:
		case <-time.After(time.Second): // a hub may have the change wait for the request
		}
	}
	var a *Answer
	done := hub.Go(func() {
		defer proceed()
		var err error
		if a, err = hub.Try(request, time.Second); transport.IsSilence(err) {
			hub.Blame(a.Exchange)
			hub.Lost("%s, whose key was deleted meanwhile: %v", a, err)
		}
	})
	<-halfway
	change()
	close(changed)
	done()
	return a
}
