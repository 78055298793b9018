package faults

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

var emitFaults = []variant{
	{"emit-answers-200", "emit-accepted", "answers a new event with 200", changesStatus(emit, http.StatusCreated, http.StatusOK)},
	{"receipt-without-id", "emit-accepted", "answers an emit with the seq alone",
		editAnswer(emit, func(receipt object) { delete(receipt, "id") })},
	{"receipt-names-newest", "emit-accepted", "answers an emit with the newest seq of the log, which may be another event's",
		after(emit, func(x *exchange, a *answer) {
			if a.status == http.StatusCreated && delay.Sleep(x.Context(), 20*time.Millisecond) {
				a.edit(func(receipt object) { receipt["seq"] = x.endOfLog() })
			}
		})},
	{"type-length-in-bytes", "emit-accepted", "counts the length of a type in bytes", refuses(emit, func(x *exchange) bool { return len(x.json().text("type")) > 255 })},

	{"numeric-type-accepted", "emit-invalid", "takes a number for a type", repairs(emit, func(e object) { e["type"] = e.text("type") })},
	{"comma-in-type-accepted", "emit-invalid", "takes a type with a comma", mendsType(func(c rune) bool { return c == ',' })},
	{"control-in-type-accepted", "emit-invalid", "takes a type with a control character", mendsType(unicode.IsControl)},
	{"long-type-cut", "emit-invalid", "cuts a type to fit its column", repairs(emit, func(e object) {
		if text := []rune(e.text("type")); len(text) > 255 {
			e["type"] = string(text[:255])
		}
	})},
	{"bad-time-replaced", "emit-invalid", "replaces a time that it cannot parse", dropsInvalid("time")},
	{"bad-id-replaced", "emit-invalid", "replaces an id that is empty or no string", dropsInvalid("id")},
	{"any-specversion", "emit-invalid", "does not look at specversion", dropsInvalid("specversion")},
	{"stores-then-validates", "emit-invalid", "has stored an event by the time it refuses it",
		whenRefused(emit, "invalid_request", func(x *exchange, refused *answer) *answer {
			x.another(http.MethodPost, "/events", object{"type": x.json()["type"]}).forward()
			return refused
		})},

	{"framework-body-limit", "emit-size-floor", "states 1 MiB, but its framework stops at 100 KiB", tooLarge(func(x *exchange) bool { return len(x.body) > 100<<10 })},
	{"size-limit-exclusive", "emit-size-floor", "refuses a body of exactly max_event_bytes", func(r *rig) {
		r.config.MaxEventBytes = 128 << 10
		r.use(tooLarge(func(x *exchange) bool { return len(x.body) == 128<<10 }))
	}},
	{"nesting-counts-envelope", "emit-size-floor", "counts the event itself among the 32 levels of data", refuses(emit, func(x *exchange) bool { return jsontext.Depth(x.body) > 32 })},
	{"nesting-never-closes", "emit-size-floor", "guards against nesting by counting the brackets that open, up to 1000",
		refuses(emit, func(x *exchange) bool {
			return bytes.Count(x.body, []byte("["))+bytes.Count(x.body, []byte("{")) > 1000
		})},
	{"size-limit-unenforced", "emit-too-large", "accepts far more than its max_event_bytes", stateEventBytes(64 << 10)},
	{"size-limit-by-header", "emit-too-large", "checks only Content-Length, which a chunked body lacks", func(r *rig) {
		r.use(stateEventBytes(64 << 10))
		r.use(tooLarge(func(x *exchange) bool { return x.ContentLength > 64<<10 }))
	}},
	{"too-large-is-400", "emit-too-large", "answers 400 to a body that is too large",
		whenRefused(emit, "too_large", func(*exchange, *answer) *answer { return refusal(http.StatusBadRequest, "invalid_request") })},
	{"no-binary-mode", "emit-binary-mode", "ignores ce- headers", before(emit, func(x *exchange) {
		maps.DeleteFunc(x.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Ce-") })
	})},
}

func tooLarge(unwanted func(x *exchange) bool) func(*rig) {
	return refusesWith(http.StatusRequestEntityTooLarge, "too_large", emit, unwanted)
}

func dropsInvalid(name string) func(*rig) { return repairs(emit, func(e object) { delete(e, name) }) }

func mendsType(unfit func(rune) bool) func(*rig) {
	return repairs(emit, func(e object) {
		if text, ok := e["type"].(string); ok {
			e["type"] = string(slices.DeleteFunc([]rune(text), unfit))
		}
	})
}

func stateEventBytes(limit int) func(*rig) {
	return editAnswer(getInfo, func(info object) { info.child("limits")["max_event_bytes"] = limit })
}

var repeatFaults = []variant{
	{"no-deduplication", "emit-repeat", "stores the same source and id twice", func(r *rig) {
		r.indexAs(func(e *hub.Event) { e.ID += rand.Text() })
	}},
	{"remembers-last-id", "emit-repeat", "knows a repeat only if its source has sent nothing since", func(r *rig) {
		type sent struct{ id, indexedAs string }
		var last notebook[sent]
		r.indexAs(func(e *hub.Event) {
			last.change(e.Source, func(newest sent) sent {
				if newest.id != e.ID {
					newest = sent{e.ID, e.ID + rand.Text()}
				}
				e.ID = newest.indexedAs
				return newest
			})
		})
	}},
	{"deduplication-race", "emit-repeat", "looks for a repeat and then appends, in two steps", func(r *rig) {
		var tags notebook[string] // two events are the same only where they also get the same tag
		r.indexAs(func(e *hub.Event) {
			key := e.Source + "\n" + e.ID
			tag := tags.get(key)
			if tag == "" && !strings.HasPrefix(e.ID, "evt_") {
				delay.Sleep(r.life, raceWindow)
				tag = rand.Text()
				tags.change(key, func(first string) string { return cmp.Or(first, tag) })
			}
			e.ID += tag
		})
	}},
	{"repeat-answers-201", "emit-repeat", "answers a repeat with 201", changesStatus(emit, http.StatusOK, http.StatusCreated)},
	{"repeat-compares-data", "emit-repeat", "takes a repeat with other data for a conflict", func(r *rig) {
		var data notebook[string]
		r.use(after(emit, func(x *exchange, a *answer) {
			seq, sent := a.json().text("seq"), string(encode(x.json()["data"]))
			if a.status == http.StatusCreated {
				data.swap(seq, sent)
			} else if first := data.get(seq); a.status == http.StatusOK && first != "" && first != sent {
				*a = *refusal(http.StatusConflict, "id_conflict")
			}
		}))
	}},
	{"ids-across-sources", "emit-id-scope", "takes the same id from another source for a repeat", sameEventIf(func(e hub.Event) string { return e.ID })},
	{"source-and-id-joined", "emit-id-scope", "joins source and id with nothing between them", sameEventIf(func(e hub.Event) string { return e.Source + e.ID })},
	{"conflict-is-repeat", "emit-conflict", "takes any event with a known source and id for a repeat",
		overlooks(func(stored *hub.Event, e hub.Event) { stored.Type, stored.Subject = e.Type, e.Subject })},
	{"conflict-ignores-subject", "emit-conflict", "compares only the type of a repeat", overlooks(func(stored *hub.Event, e hub.Event) { stored.Subject = e.Subject })},
	{"conflict-stored", "emit-conflict", "stores a conflicting event beside the first", func(r *rig) {
		r.indexAs(func(e *hub.Event) { e.ID += "\n" + e.Type + "\n" + e.Subject })
	}},
}

// raceWindow is so wide that requests which are sent at once fall into it on the busiest machine.
const raceWindow = time.Second

// sameEventIf answers an event with the first one that had the same key.
func sameEventIf(key func(hub.Event) string) func(*rig) {
	return func(r *rig) {
		var first notebook[*hub.Event]
		layer := r.store()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			if known := first.change(key(e), func(known *hub.Event) *hub.Event { return cmp.Or(known, &e) }); known != nil {
				return layer.Store.Append(ctx, *known)
			}
			return layer.Store.Append(ctx, e)
		}
	}
}

// overlooks hides from the hub how a stored event differs from the one that was sent.
func overlooks(difference func(stored *hub.Event, sent hub.Event)) func(*rig) {
	return func(r *rig) {
		layer := r.store()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			stored, added, err := layer.Store.Append(ctx, e)
			difference(&stored, e)
			return stored, added, err
		}
	}
}

var coreAttributes = []string{"specversion", "id", "source", "type", "subject", "time", "seq", "data", "data_base64", "datacontenttype", "dataschema"}

var contentFaults = []variant{
	{"no-specversion", "event-completed", "leaves specversion out of an event", readsWithout("specversion")},
	{"no-default-source", "event-completed", "gives an event no source where the producer gave none",
		editEvents(func(event object) {
			if event["source"] == "wake" {
				delete(event, "source")
			}
		})},
	{"id-from-content", "event-completed", "makes an id from the event's content, so that equal events share one",
		editEvents(func(event object) {
			if strings.HasPrefix(event.text("id"), "evt_") {
				event["id"] = fmt.Sprintf("%x", sha256.Sum256(encode([]any{event["type"], event["data"]})))
			}
		})},

	{"extensions-dropped", "event-attributes-kept", "keeps only the attributes that it knows",
		editEvents(func(event object) { keepMembers(event, coreAttributes) })},
	{"extensions-as-text", "event-attributes-kept", "turns every extension into a string",
		editEvents(func(event object) {
			for name, value := range event {
				if !slices.Contains(coreAttributes, name) {
					event[name] = fmt.Sprint(value)
				}
			}
		})},
	{"dataschema-dropped", "event-attributes-kept", "has no column for dataschema", readsWithout("dataschema")},
	{"time-overwritten", "event-attributes-kept", "stamps its own time over the producer's",
		editRequest(emit, func(e object) {
			if _, err := time.Parse(time.RFC3339, e.text("time")); err == nil {
				delete(e, "time")
			}
		})},
	{"producer-sets-seq", "event-attributes-kept", "lets a producer's seq stand in the event", func(r *rig) {
		var given notebook[any]
		r.use(after(emit, func(x *exchange, a *answer) { given.swap(a.json().text("seq"), x.json()["seq"]) }))
		r.use(editEvents(func(event object) {
			if seq := given.get(event.text("seq")); seq != nil {
				event["seq"] = seq
			}
		}))
	}},

	{"numbers-as-doubles", "data-intact", "reads 9007199254740993 back as ...992", mangles(func(data []byte) []byte {
		var value any
		if json.Unmarshal(data, &value) != nil {
			return data
		}
		return encode(value)
	})},
	{"nul-stripped", "data-intact", `drops \u0000, which its database refuses`, mangles(replacing(`\u0000`, ""))},
	{"empty-object-as-array", "data-intact", "cannot tell an empty object from an empty array", mangles(replacing("{}", "[]"))},
	{"text-normalised", "data-intact", "composes accents", mangles(norm.NFC.Bytes)},
	{"three-byte-characters", "data-intact", "stores a character beyond the basic plane as a question mark", mangles(func(data []byte) []byte {
		return bytes.Map(func(c rune) rune {
			if c > 0xffff {
				return '?'
			}
			return c
		}, data)
	})},
	{"falsy-data-dropped", "data-intact", `takes 0, false and "" for no data`, mangles(func(data []byte) []byte {
		if slices.Contains([]string{"0", "false", `""`}, string(data)) {
			return []byte("null")
		}
		return data
	})},
	{"binary-data-dropped", "data-intact", "loses data_base64", readsWithout("data_base64")},
	{"decodes-each-buffer", "data-intact", "decodes each 16 KiB of a body by itself, and spoils a character that straddles two", decodesInPieces(io.ReadFull)},
	{"decodes-each-packet", "data-intact", "decodes whatever has arrived by itself, and spoils a character that straddles two writes", decodesInPieces(io.Reader.Read)},
}

func readsWithout(name string) func(*rig) {
	return editEvents(func(event object) { delete(event, name) })
}

func mangles(change func(data []byte) []byte) func(*rig) {
	return editEvents(func(event object) {
		if data, ok := event["data"].(json.RawMessage); ok {
			if changed := change(data); json.Valid(changed) {
				event["data"] = json.RawMessage(changed)
			}
		}
	})
}

func replacing(text, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(text), []byte(with)) }
}

func decodesInPieces(read func(io.Reader, []byte) (int, error)) func(*rig) {
	return around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if emit.matches(req) && req.Header.Get("Ce-Type") == "" {
			var whole, spoiled []byte
			for piece := make([]byte, 16<<10); len(whole) < maxHeldBody; {
				n, err := read(req.Body, piece)
				whole, spoiled = append(whole, piece[:n]...), append(spoiled, bytes.ToValidUTF8(piece[:n], []byte("?"))...)
				if err != nil {
					break
				}
			}
			if decode(whole) == nil {
				spoiled = whole // for the hub to refuse
			}
			req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(spoiled), req.Body))
		}
		next.ServeHTTP(w, req)
	})
}
