package hub

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
)

// An answer spells each < in six bytes, so its size does not follow from that of the requests.
func TestListsOfLargeItemsComeInPagesOfBoundedSize(t *testing.T) {
	const items = 8
	patterns := `["` + strings.Repeat(strings.Repeat("<", 1000)+`","`, 200) + `a"]`
	for name, fill := range map[string]func(h testHub) (path, ids string){
		"subscriptions": func(h testHub) (string, string) {
			for range items {
				h.subscribe(`{"filter":{"types":` + patterns + `}}`)
			}
			return "/subscriptions", "#.id"
		},
		"keys": func(h testHub) (string, string) {
			for range items {
				h.do("POST", "/keys", `{"role":"subscriber","types":`+patterns+`}`)
			}
			return "/keys", "#.id"
		},
		"dead letters": func(h testHub) (string, string) {
			sub := h.subscribe(`{}`)
			for i := range items {
				h.do("POST", "/events", `{"type":"t","data":`+patterns+`}`)
				h.do("POST", sub+"/skip", fmt.Sprintf(`{"cursor":%d}`, i+1))
			}
			return sub + "/dead-letters", "dead_letters.#.event.id"
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, Config{OperatorToken: "t"})
			path, ids := fill(h)
			seen := map[string]int{}
			for query := "?"; query != ""; {
				answer := h.try("GET", path+query, "")
				h.Expect(answer.Code).To(Equal(200))
				h.Expect(answer.Body.Len()).To(BeNumerically("<", 6<<20))
				for _, id := range gjson.GetBytes(answer.Body.Bytes(), ids).Array() {
					seen[id.Str]++
				}
				query, _, _ = strings.Cut(strings.TrimPrefix(answer.Header().Get("Link"), "<"), ">")
			}
			h.Expect(seen).To(And(HaveLen(items), HaveEach(1)))
		})
	}
}
