package faults

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

const aMonth = 30 * 24 * time.Hour

// fadingFaults forget, after a while, what they have to remember.
var fadingFaults = []variant{
	{"repeats-fade", "emit-repeat", "appends a repeat again after 10 minutes", func(r *rig) {
		var seen notebook[dated[string]]
		r.indexAs(func(e *hub.Event) {
			seen.change(e.Source+"\n"+e.ID, func(first dated[string]) dated[string] {
				if first.at.IsZero() {
					first.at = r.now()
				} else if r.now().Sub(first.at) > 10*time.Minute {
					first = dated[string]{r.now(), rand.Text()}
				}
				e.ID += first.value
				return first
			})
		})
	}},
	{"idle-tokens-expire", "auth-allowed", "forgets a token that was not used for a month", func(r *rig) {
		var used notebook[time.Time]
		layer := r.store()
		layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
			if last := used.get(hash); !last.IsZero() && r.now().Sub(last) > aMonth {
				return hub.Bearer{}, hub.ErrNotFound
			}
			used.swap(hash, r.now())
			return layer.Store.Bearer(ctx, hash)
		}
	}},
	{"revocations-fade", "key-revocation", "keeps a deleted key's subscription tokens on a deny list for an hour", func(r *rig) {
		var denied notebook[time.Time]
		r.use(afterRevocation(func(was hub.Subscription, _ *hub.Subscription) { denied.swap(was.TokenHash, r.now()) }))
		r.use(promote(showSub, func(x *exchange, _ hub.Bearer) bool {
			since := denied.get(fmt.Sprintf("%x", sha256.Sum256([]byte(x.token()))))
			return !since.IsZero() && r.now().Sub(since) > time.Hour
		}))
	}},
	{"tombstones-fade", "sub-delete", "shows a deleted subscription again once its tombstone has expired", func(r *rig) {
		var deleted notebook[dated[*answer]]
		r.use(before(unsubscribe, func(x *exchange) { deleted.swap(x.id(), dated[*answer]{r.now(), x.look()}) }))
		r.use(whenRefused(showSub, "not_found", func(x *exchange, refused *answer) *answer {
			if last := deleted.get(x.id()); last.value != nil && r.now().Sub(last.at) > aMonth {
				return last.value
			}
			return refused
		}))
	}},
	{"dead-letters-fade", "dead-letters-listed", "drops a dead letter after a month",
		editAnswerTo(deadLetters, func(x *exchange, page object) {
			page["dead_letters"] = slices.DeleteFunc(page.list("dead_letters"), func(letter any) bool {
				at, _ := time.Parse(time.RFC3339, asObject(letter).text("skipped_at"))
				return x.rig.now().Sub(at) > aMonth
			})
		})},
	{"dropped-cursors-refused", "ack-monotonic", "refuses an old ack once its event was dropped", func(r *rig) {
		r.config.Retention = hub.MinRetention
		r.use(refusesWith(http.StatusBadRequest, "invalid_cursor", ack, func(x *exchange) bool {
			seq, valid := seqOf(x.json().text("cursor"))
			return valid && seq < x.lastDropped()
		}))
	}},
	{"skip-of-dropped-takes-next", "skip-not-blocking", "skips the oldest pending event in place of one that it has dropped",
		func(r *rig) {
			r.config.Retention = hub.MinRetention
			r.use(before(skip, func(x *exchange) {
				sub := x.storedSub()
				seq, _ := seqOf(x.json().text("cursor"))
				if next := r.nextOfTypes(sub); seq > sub.Cursor && seq <= x.lastDropped() && len(next) > 0 {
					x.edit(func(body object) { body["cursor"] = cursorOf(next[0].Seq) })
				}
			}))
		}},
	{"dropped-ids-conflict", "emit-accepted", "keeps the id of an event that it has dropped, and refuses it", func(r *rig) {
		r.config.Retention = hub.MinRetention
		var seqs notebook[hub.Seq]
		r.use(afterIf(emit, hasStatus(http.StatusCreated), func(x *exchange, a *answer) {
			seq, _ := seqOf(a.json().text("seq"))
			if id := x.json().text("id"); id != "" && seqs.swap(x.json().text("source")+"\n"+id, seq) != 0 {
				*a = *refusal(http.StatusConflict, "id_conflict")
			}
		}))
	}},
	{"prefixes-lost-with-old-events", "log-types", "finds nothing by a prefix once it has dropped events", func(r *rig) {
		r.config.Retention = hub.MinRetention
		r.use(editAnswerTo(readLog, func(x *exchange, page object) {
			if strings.HasSuffix(x.param("types"), "*") && x.lastDropped() > 0 {
				page["events"] = []any{}
			}
		}))
	}},
	{"revoked-keep-no-events", "resume-cold", "keeps nothing for over a month for a subscription that lost its key",
		before(anySubRoute, func(x *exchange) {
			if parked := x.storedSub().Parked; parked.Reason == "revoked" && x.rig.now().Sub(parked.At) > aMonth {
				x.setCursor(x.endOfLog())
			}
		})},
	{"start-lost-with-old-events", "sub-from", "begins at the head once the start of the log was dropped", func(r *rig) {
		r.config.Retention = hub.MinRetention
		r.use(before(subscribe, func(x *exchange) {
			if x.json().text("from") == "start" && x.lastDropped() > 0 {
				x.edit(func(body object) { body["from"] = "head" })
			}
		}))
	}},
}

// dated is a value, and when it was noted.
type dated[V any] struct {
	at    time.Time
	value V
}

func (x *exchange) lastDropped() hub.Seq {
	dropped, _, _ := x.rig.config.Store.Bounds(x.Context())
	return dropped
}
