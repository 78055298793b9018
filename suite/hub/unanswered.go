package hub

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	// dropsToConvict is how often a hub has to hang up on one request before that is taken for its answer.
	dropsToConvict = 4
	// smallBodyBytes leaves out bodies on which a hub may hang up while they are still being sent.
	smallBodyBytes = 16 << 10
)

// unanswered ends a check whose request got no answer. That may be the network's doing, and is no verdict, unless
// the hub hangs up on this request time after time and answers another in between, as where a handler panics.
func (h *session) unanswered(r transport.Request, first *answer, cause error) {
	a, err := first, cause
	for drops := 1; len(r.Body) <= smallBodyBytes && a.Left && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)); drops++ {
		if other, err := h.try(transport.Request{Method: http.MethodGet, Target: "/info"}, 0); err != nil || other.Status >= http.StatusInternalServerError {
			break
		}
		if drops == dropsToConvict {
			a.blocks("documented-statuses", "an answer", fmt.Sprintf("a closed connection, %d times in a row, though GET /info was answered after each", drops))
		}
		a, err = h.try(r, 0)
	}
	h.Blame(first.Exchange)
	h.Lost("%s %s: %v", r.Method, first.Path, cause)
}
