package bridge

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// answerWithin leaves room for the network in the 10 s that GitHub, like many senders, waits.
const answerWithin = 8 * time.Second

// A rejection is an answer to a webhook that is not a success.
type rejection struct {
	status int
	reason string
}

func (r *rejection) Error() string { return r.reason }

func reject(status int, format string, args ...any) error {
	return &rejection{status, fmt.Sprintf(format, args...)}
}

func tooLarge(limit int64) error {
	return reject(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB", limit>>20)
}

// accepted is the answer to a webhook that the hub has, or that needs no event.
type accepted struct {
	ID      string `json:"id,omitempty"`
	Ignored string `json:"ignored,omitempty"`
}

// webhook makes a handler of receive, which returns a rejection or the error of its emit.
func (s Sink) webhook(receive func(*http.Request) (accepted, error)) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		result, err := receive(r)
		if err == nil {
			_, _ = w.Write(toJSON(result))
			return
		}
		answer := rejectionFor(err)
		s.log().Warn("refused a webhook", "path", r.URL.Path, "status", answer.status, "error", err)
		switch answer.status {
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", `Basic realm="webhook"`)
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", strconv.Itoa(max(5, int(askedPause(err).Seconds()))))
		}
		w.WriteHeader(answer.status)
		_, _ = w.Write(toJSON(map[string]string{"error": answer.reason}))
	}), answerWithin, `{"error":"the event did not reach the hub in time"}`)
}

// rejectionFor tells the sender whether to try again, and nothing about the hub.
func rejectionFor(err error) *rejection {
	if own, ok := errors.AsType[*rejection](err); ok {
		return own
	}
	switch status := refusal.In(err).Status; {
	case status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusRequestEntityTooLarge:
		return &rejection{status, "the hub refused the event: " + http.StatusText(status)}
	case isOutage(err):
		return &rejection{http.StatusServiceUnavailable, "the hub is not available"}
	}
	return &rejection{http.StatusBadGateway, "the hub refused the bridge; see the bridge's log"}
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return nil, reject(http.StatusBadRequest, "the body did not arrive whole")
	}
	if int64(len(body)) > limit {
		return nil, tooLarge(limit)
	}
	return body, nil
}

const formMediaType = "application/x-www-form-urlencoded"

func mediaType(r *http.Request) string {
	name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return name
}
