package hub

import (
	"fmt"
	"slices"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// A hub may change its way of searching where matches are rare or values are many. These checks lead it there.
func crowdChecks() []check.Check {
	return []check.Check{
		define("log/crowd", "page-complete", "a run of matches between hundreds of other types is read whole", func(h *session) {
			const before, often, after = 140, 300, 270
			// Nothing looks at it until the end, so the hub need not follow the log event by event.
			bySource := h.subscribe(filter(object{"sources": list(h.name("*"))}))
			start := h.mark()
			match := func(kind string, source int) event {
				return h.emit(h.ofType("m", kind), object{"source": h.name(fmt.Sprint(source))})
			}
			others := func(group string, n int) { h.spread(n, func(i int) { h.emit(h.ofType(group, fmt.Sprint(i))) }) }

			control := match("rare", 0)
			others("a", before)
			matches := make([]event, often)
			h.spread(often, func(i int) { matches[i] = match("often", i) })
			matches = append(matches, match("rare", 0))
			others("z", after)

			expectWhole := func(requirement, what string, read []event) {
				seqs := seqsOf(read)
				if !slices.Contains(seqs, control.Seq) {
					h.Blocked(requirement, what+"\n"+check.Contrast("the match that came before the crowd", showSeqs(seqs, 0)))
				}
				if missing := slices.DeleteFunc(seqsOf(matches), func(seq cursor) bool { return slices.Contains(seqs, seq) }); len(missing) > 0 {
					h.Fail(what, fmt.Sprintf("all %d matches", len(matches)), "pages that lack "+showSeqs(missing, 0))
				}
			}
			expectWhole("log-types", "the log, for two types", h.log(1000, h.name("m", "often"), h.name("m", "rare")).all(start))
			expectWhole("log-types", "the log, for a prefix of types", h.log(0, h.name("m", "*")).all(start))
			if first := bySource.page("", 1); !bySource.lacksRead(first) {
				expectWhole("filter-sources", "a subscription to a prefix of sources", bySource.read())
			}
		}, takes(2)),
	}
}
