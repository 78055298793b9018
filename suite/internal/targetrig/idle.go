package targetrig

import (
	"io"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// IdleHub is the scripted hub of a hosted receiver before the first check: it has the subscription, and no event.
// A receiver may ask it questions as it starts, before it listens.
func IdleHub(env *check.HostedEnv) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		hub := &Hub{Options: defaultOptions(), rig: &rig{role: "receiver", changed: make(chan struct{})}}
		hub.takeAddress(env)
		dropPrefix(req, env)
		body, _ := io.ReadAll(io.LimitReader(req.Body, maxBodyBytes))
		r := hub.parse(req, body)
		r.Arrived = time.Now()
		a := hub.decide(req.Context(), r)
		if a.Status == 0 { // the receiver has given up a wait
			return
		}
		a.setHeader(w.Header())
		w.WriteHeader(a.Status)
		_, _ = io.WriteString(w, a.Body)
	})
}
