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
	for _, request := range List("creation", "rotation", "ack") {
		key := hub.SubscriberKey()
		owner := hub.As(key.Token)
		sub, e := owner.Subscribe(hub.Only(request)), hub.EmitType(request)
		sub.Read()
		slow := PostRequest("/subscriptions", hub.Request())
		switch request {
		case "rotation":
			slow = PostRequest(sub.Path+"/token", Object{})
		case "ack":
			slow = PostRequest(sub.Path+"/ack", Object{"cursor": e.Seq})
		}
		a := sendAround(owner, slow, func() { hub.Revoke(key) })

		why := "after a key was deleted in the middle of its " + request
		if token := Body[Key](a).Token; a.Succeeded() && token != "" {
			if request == "creation" {
				sub = hub.Adopt(a)
			}
			Expect(sub.As(token).Get()).To(BeUnauthorized(), "a request with the new token, "+why)
		}
		if request == "ack" && a.Succeeded() {
			sub.As(hub.Token).NeedCursorAt(e, "ack-moves")
		} else if request == "ack" && a.Status/100 == 4 {
			sub.As(hub.Token).ExpectCursor(sub.Initial, why+", which was refused")
		}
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
		a, _ = hub.Try(request, time.Second)
	})
	<-halfway
	change()
	close(changed)
	done()
	return a
}
