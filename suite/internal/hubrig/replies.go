package hubrig

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/suite/internal/callback"
)

// Reply is one way for a receiver to answer. The zero value closes the connection.
type Reply struct {
	Status int
	// Header is pairs of a name and a value.
	Header []string
	// Body is, with no Status, all that is written before the connection ends.
	Body string
	// Reset ends that connection with a reset.
	Reset bool
}

func (r Reply) String() string {
	switch {
	case r.Reset:
		return "a reset connection"
	case r.Status == HangUp && r.Body == "":
		return "a closed connection"
	case r.Status == HangUp:
		return fmt.Sprintf("a connection that was closed after %q", r.Body)
	}
	parts := List(fmt.Sprint("an answer of ", r.Status))
	for pair := range slices.Chunk(r.Header, 2) {
		parts = append(parts, pair[0]+": "+pair[1])
	}
	if r.Body != "" {
		parts = append(parts, fmt.Sprintf("the body %.60q", r.Body))
	}
	return strings.Join(parts, " with ")
}

// Send writes the reply. A hub that has left meanwhile is no error.
func (r Reply) Send(w http.ResponseWriter) {
	if r.Status != HangUp {
		maps.Copy(w.Header(), headerOf(r.Header))
		w.WriteHeader(r.Status)
		_, _ = io.WriteString(w, r.Body)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, r.Body)
	if r.Reset {
		callback.Reset(conn)
	}
}

// Statuses makes a plain reply of each.
func Statuses(statuses ...int) []Reply {
	return Map(statuses, func(status int) Reply { return Reply{Status: status} })
}

// AwaitFailure waits until the hub has taken in that an attempt failed, and reports whether it did: either the
// lease has ended, or a retry has already come and holds it again.
func (r *Receiver) AwaitFailure(sub *Subscription, failed *Attempt) bool {
	deadline := time.Now().Add(r.hub.Slack)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		late := time.Now().After(deadline)
		if len(r.Attempts) > 0 || sub.Renew(failed.Wake).Status == http.StatusConflict {
			return true
		}
		if late {
			return false
		}
		r.hub.Sleep(pause)
	}
}

// DirectReceiver has a port of its own, which can refuse connections. Only a hub with ReachesLoopback gets there.
type DirectReceiver struct{ *Receiver }

func (h *Hub) NewDirectReceiver() DirectReceiver {
	r := h.newListeningReceiver()
	r.URL = "http://" + r.listener.Addr().String() + "/wake"
	// An open connection keeps the system from giving the port to another program while nobody listens on it.
	outer, err := net.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		h.Inconclusive("reserving a port: %v", err)
	}
	ginkgo.DeferCleanup(func() { _ = outer.Close() })
	inner, err := r.listener.Accept()
	if err != nil {
		h.Inconclusive("reserving a port: %v", err)
	}
	ginkgo.DeferCleanup(func() { _ = inner.Close() })
	r.serve()
	return DirectReceiver{r}
}

// Refuse stops listening.
func (r DirectReceiver) Refuse() { _ = r.listener.Close() }

// Reopen listens again.
func (r DirectReceiver) Reopen() {
	r.listen(r.listener.Addr().String())
	r.serve()
}
