package faults

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// interruptionFaults show where a request never ends, or where something happens before it does.
var interruptionFaults = []variant{
	{"stuck-on-chunked-body", "documented-statuses", "never answers a request that does not say its length",
		around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if req.ContentLength >= 0 {
				next.ServeHTTP(w, req)
				return
			}
			_, _ = io.Copy(io.Discard, req.Body) // only then does the server notice that the client has left
			<-req.Context().Done()
		})},
	{"burst-below-largest-event", "emit-size-floor", "limits bytes with a bucket that its largest events never fit in",
		intercept(emit, func(x *exchange) *answer {
			if len(x.body) <= 600<<10 || len(x.body) > 1<<20 {
				return x.forward()
			}
			a := refusal(http.StatusTooManyRequests, "rate_limited")
			a.header.Set("Retry-After", "1")
			return a
		})},
	{"read-forgotten-at-rotation", "ack-moves", "returns a page and does not note it, if the token was rotated meanwhile",
		forgetsReadsAtRotation},
	{"dies-of-kept-schemas", "keeps-serving", "keeps every schema that it has compiled, and runs out of memory",
		diesOfKeptSchemas},
	{"dies-on-doubling-schema", "keeps-serving", "runs out of memory on a schema whose references double at each level",
		diesOf(func(x *exchange) bool { return x.is(subscribe) && bytes.Count(x.body, []byte(`"$ref"`)) > 64 })},
	{"dies-of-stalled-uploads", "keeps-serving", "buffers any number of uploads at once, and runs out of memory",
		diesOfStalledUploads},
	{"dies-of-long-lists", "keeps-serving", "sets no bound on a list of patterns, and runs out of memory",
		diesOf(func(x *exchange) bool { return x.is(subscribe) && bytes.Count(x.body, []byte(`","`)) > 10_000 })},
	{"cut-search-ends-log", "page-complete", "answers with an empty last page where its client seems to have left",
		intercept(readLog, func(x *exchange) *answer {
			if delay.Sleep(x.Context(), 5*time.Millisecond) {
				return x.forward()
			}
			return reply(http.StatusOK, object{"events": []any{}, "cursor": x.param("after")})
		})},
	{"half-upload-stored", "data-intact", "takes a body that broke off for a whole one",
		around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			body, _ := io.ReadAll(io.LimitReader(req.Body, maxHeldBody))
			if len(body) < maxHeldBody {
				req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
			next.ServeHTTP(w, req)
		})},
	{"start-overtaken", "start-expired", "does not notice that a start was dropped while it made the subscription",
		startsPastWhatIsDropped},
	{"slow-creation-outlives-key", "key-revocation", "checks a key before the body has come, and never again",
		admitsEarly},
}

func diesOfStalledUploads(r *rig) {
	var buffered atomic.Int64
	var ranOut atomic.Bool
	r.use(diesOf(func(*exchange) bool { return ranOut.Load() }))
	r.use(around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		size := min(req.ContentLength, 1<<20)
		if buffered.Add(size) > smallRoom {
			ranOut.Store(true)
		}
		defer buffered.Add(-size)
		next.ServeHTTP(w, req)
	}))
}

// forgetsReadsAtRotation checks the token of a read as that begins, and again only as it notes what was returned.
// It is slow over a large page with a schema.
func forgetsReadsAtRotation(r *rig) {
	r.use(intercept(readPending, func(x *exchange) *answer {
		was := x.storedSub()
		if was.Filter.Schema == nil || !x.look().ok() {
			return x.forward()
		}
		a := x.as(r.config.OperatorToken).forward()
		if len(a.body) > 16<<10 {
			delay.Sleep(x.Context(), 300*time.Millisecond)
		}
		r.amendSub(x.Context(), was.ID, func(s *hub.Subscription) {
			if s.TokenHash != was.TokenHash {
				s.Delivered = was.Delivered
			}
		})
		return a
	}))
}

func diesOfKeptSchemas(r *rig) {
	var kept atomic.Int64
	r.use(diesOf(func(x *exchange) bool {
		return x.is(subscribe) && bytes.Contains(x.body, []byte(`{L}{`)) && kept.Add(1) > 100
	}))
}

func startsPastWhatIsDropped(r *rig) {
	r.config.Retention = hub.MinRetention
	r.use(before(subscribe, func(x *exchange) {
		after, given := seqOf(x.json().text("after"))
		if !given || after < r.lastDropped() {
			return
		}
		delay.Sleep(x.Context(), 300*time.Millisecond)
		x.edit(func(body object) { body["after"] = cursorOf(max(after, r.lastDropped())) })
	}))
}

func (r *rig) lastDropped() hub.Seq {
	dropped, _, _ := r.config.Store.Bounds(r.life)
	return dropped
}

// admitsEarly makes the subscription as the operator, where its key was deleted while the body was on its way.
func admitsEarly(r *rig) {
	r.use(around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		x := &exchange{Request: req, next: next, rig: r}
		isKnown := func() bool { return x.another(http.MethodGet, "/subscriptions", nil).forward().ok() }
		if x.is(subscribe) && x.token() != r.config.OperatorToken && isKnown() {
			body, _ := io.ReadAll(io.LimitReader(req.Body, maxHeldBody))
			req.Body = io.NopCloser(bytes.NewReader(body))
			if !isKnown() {
				x.as(r.config.OperatorToken)
			}
		}
		next.ServeHTTP(w, req)
	}))
}
