package pending

import (
	"context"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/memory"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

func TestASearchAgreesWithAPlainScanInAnyOrderOfCursors(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, store := context.Background(), memory.New[struct{}](1<<30, nil)
		search, _ := NewSearch(store, client.Filter{Types: []string{"yes"}})
		var all Backlog
		for range 6 {
			kind := rapid.SampledFrom([]string{"yes", "yes", "no"}).Draw(t, "type")
			for range rapid.SampledFrom([]int{0, 1, 500, 1000}).Draw(t, "events") {
				e, _, _ := store.Append(ctx, record.Event{ID: fmt.Sprint(all.Through), Type: kind, Received: time.Unix(0, 0)})
				if all.Through = e.Seq; kind == "yes" {
					all.Hits = append(all.Hits, Hit{Seq: e.Seq})
				}
			}
			after := record.Seq(rapid.Int64Range(0, int64(all.Through)).Draw(t, "after"))
			got, _ := search.Backlog(ctx, after)
			want := all.after(after)
			if n := len(got.Hits); n > len(want.Hits) || n <= exactCount && (n != len(want.Hits) || got.Through != all.Through) ||
				n > 0 && (got.Hits[0] != want.Hits[0] || got.Hits[n-1] != want.Hits[n-1]) {
				t.Fatalf("after %d: %d hits through %d, of %d", after, n, got.Through, len(want.Hits))
			}
		}
	})
}
