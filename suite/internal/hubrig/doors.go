package hubrig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/wakespec/wakespec/suite/internal/transport"
)

// The second ways into a hub belong to other profiles than the rules that are tried on them. So what is here blames
// nothing: a way that does not work at all is left out, and is the finding of its own checks.

// Door is one way to emit. Its events have the check's usual source and, by default, its usual type.
type Door struct {
	Title string
	// Binary says that the attributes go in headers, and so have to be plain text.
	Binary bool
	hub    *Hub
	// stamps says that the source is left to the key.
	stamps bool
}

// Doors lists the ways to emit that work on the hub. The first is the operator's, with a JSON body.
func (h *Hub) Doors() []Door {
	doors := List(Door{Title: "from the operator", hub: h})
	others := List(Door{Title: "from the operator, in the binary mode", Binary: true, hub: h})
	if emitter := h.asKeyIfOffered(Object{"role": "emitter", "source": h.Name()}); emitter != nil {
		others = append(others,
			Door{Title: "from an emitter key, in the binary mode", Binary: true, hub: emitter},
			Door{Title: "from an emitter key that stamps the source", hub: emitter, stamps: true})
	}
	start := h.Mark()
	probes := Map(others, func(d Door) *Answer { return d.TryEmit(h.OfType("door"), Object{"data": Object{}}) })
	logged := h.Log(0, h.Name("door")).All(start)
	for i, probe := range probes {
		arrived := func(e Event) bool { return e.Seq == Body[Event](probe).Seq && e.Source == h.Name() }
		if slices.ContainsFunc(logged, arrived) {
			doors = append(doors, others[i])
		}
	}
	return doors
}

// TryEmit returns the answer, for the spec to judge.
func (d Door) TryEmit(attributes ...Object) *Answer {
	return d.hub.Send(d.Request(attributes...))
}

// Request is what TryEmit sends, with the token of Hub.
func (d Door) Request(attributes ...Object) transport.Request {
	event := d.hub.Draft(attributes...)
	if !d.stamps {
		event = Merged(d.hub.From(), event)
	}
	if !d.Binary {
		return EmitRequest(event)
	}
	event = Merged(Object{"specversion": "1.0", "id": rand.Text(), "data": Object{}}, event)
	body, _ := json.Marshal(event["data"])
	delete(event, "data")
	header := List("Content-Type", "application/json")
	for name, value := range event {
		header = append(header, "Ce-"+name, fmt.Sprint(value))
	}
	return EmitRequest(string(body), header...)
}

// Hub has the door's token.
func (d Door) Hub() *Hub { return d.hub }

// Subscribers lists the operator and, where the hub has them, a subscriber key that is free to ask for anything.
func (h *Hub) Subscribers() []*Hub {
	owner := h.OwnerIfOffered()
	if owner == nil || !owner.TrySubscribe().Succeeded() {
		return List(h)
	}
	return List(h, owner)
}

// Tenant is the last of the Subscribers, whose list is the shortest.
func (h *Hub) Tenant() *Hub {
	if owner := h.OwnerIfOffered(); owner != nil {
		return owner
	}
	return h
}

// OwnerIfOffered uses the token of a new subscriber key, or is nil.
func (h *Hub) OwnerIfOffered(members ...Object) *Hub {
	return h.asKeyIfOffered(h.subscriber(members...))
}

func (h *Hub) asKeyIfOffered(key Object) *Hub {
	if !h.HasCapabilities() || h.Keys != nil {
		return nil
	}
	a := h.Operator().Post("/keys", key)
	if a.Status != http.StatusCreated || Body[Key](a).Token == "" {
		return nil
	}
	h.noteStamp(Body[Key](a), key)
	return h.As(Body[Key](a).Token)
}

// SubscribeIfOffered is Subscribe with the members of another profile. It is nil where the hub refuses them.
func (h *Hub) SubscribeIfOffered(members ...Object) *Subscription {
	a := h.TrySubscribe(members...)
	if a.Status != http.StatusCreated {
		return nil
	}
	return h.Adopt(a)
}
