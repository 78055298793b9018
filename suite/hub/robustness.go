package hub

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// These run alone: if the hub dies, the request that killed it is then certain, and no other check suffers.
func robustnessSpecs() {
	Describe("robustness", Label("robustness"), Serial, func() {
		It("the routes that other profiles add refuse a body that is not JSON",
			Check("not-json-elsewhere", "malformed-body"), needsMoreRoutes, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.HasEconomics() || hub.HasCapabilities())
				sub := hub.Subscribe()
				for _, op := range hub.Operations() {
					takesBody := op.Example != nil
					if takesBody && op.Profile != spec.Core {
						path := strings.Replace(op.Path, "/subscriptions/{id}", sub.Path, 1)
						a := hub.Do(op.Method, path, `{"a":`)
						Expect(a).To(BeInvalid(), "%s %s with a body that breaks off", op.Method, op.Path)
					}
				}
				Expect(sub.Get()).To(HaveStatus(200), "getting the subscription, whose routes these were")
			})

		It("a body that is JSON but no object is refused",
			Check("not-an-object", "malformed-body"), func(ctx SpecContext) {
				expectBodiesRefused(Connect(ctx), func(good string) []string {
					return List("null", "["+good+"]", "[]", "7", `"text"`)
				})
			})

		It("a body that is not UTF-8 is refused", Check("not-utf8", "malformed-body"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			for _, bytes := range []string{"\xff", "caf\xe9", "\xe2\x82"} {
				body := hub.Written(`"` + bytes + `"`)
				Expect(tryHostile(hub, "/events", body)).To(BeInvalid(), "emitting data with the bytes %q", bytes)
			}
			good := hub.Emit()
			Expect(hub.Logged(start)).To(BeEvents(good), "the log")
		})

		It("a body that is not JSON is refused", Check("not-json", "malformed-body"), func(ctx SpecContext) {
			expectBodiesRefused(Connect(ctx), func(good string) []string {
				unclosed := good[:len(good)-1]
				return List(`{"type":`, unclosed, good+good, good+"x", "type=a", unclosed+`,"data":NaN}`)
			})
		})

		It("the hub serves on after malformed, huge and deeply nested requests",
			Check("keeps-serving", "keeps-serving"), Strains, func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				deep := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
				other := strings.TrimSuffix(hub.Written("", hub.OfType("hostile")), "}")
				for _, request := range []struct{ path, body string }{
					{"/events", `{"type":`},
					{"/events", ""},
					{"/events", other + deep(30_000) + "}"},
					{"/events", other + strings.Repeat(`{"a":`, 12_000)},
					{"/events", other + strings.Repeat("[", 4<<20)},
					{"/subscriptions", `{"filter":` + deep(30_000) + "}"},
					{sub.Path + "/ack", `{"cursor":1e999999999}`},
					{sub.Path + "/ack", "\x00\xff\xfe"},
				} {
					_, _ = hub.Try(PostRequest(request.path, request.body), 0)
					Expect(hub.TryEmit()).To(BeAccepted(), "a good emit after a bad request")
				}
				badAfter := "/events?limit=1&types=" + hub.Name() + "&after=%ff"
				for _, target := range List("/subscriptions/%00/wait?timeout=0", "/subscriptions/%ff%fe", badAfter) {
					_, _ = hub.Try(GetRequest(target), 0)
				}
				Expect(sub.Poll()).To(BeAPing(), "a wait after the bad requests")
				Expect(sub.Read()).To(HaveLen(8), "the good events that can be read")
				if !hub.HasFilters() {
					return
				}
				expectOddSchemasAnswered(hub)
				if hub.Hostile {
					expectToOutlastSchemas(hub)
					expectToOutlastFilters(hub)
					expectToOutlastCrowds(hub)
					expectCostlyMatches(hub)
				}
			})

		It("the hub serves on after hundreds of large uploads have stalled",
			Check("stalled-uploads", "keeps-serving"), needsHostile, Strains, func(ctx SpecContext) {
				expectToOutlastStalledUploads(Connect(ctx))
			})

		It("the hub serves on while subscriptions with the longest lists that it takes are waiting",
			Check("longest-lists", "keeps-serving"), needsHostile, Strains, func(ctx SpecContext) {
				expectToOutlastLongLists(Connect(ctx))
			})
	})
}

// expectOddSchemasAnswered gives schemas that the meta-schema lets through, and that trip libraries up.
// A hub may take or refuse each, but one whose handler breaks down gives no answer or a 500.
func expectOddSchemasAnswered(hub *Hub) {
	var taken []*Subscription
	for _, schema := range List(
		`{"$id":"%zz","items":{"$ref":"#"}}`, `{"$ref":"%zz"}`, `{"$ref":"#/%zz"}`, `{"$id":"#","$anchor":"a"}`,
		`{"$ref":"#/enum/0","enum":[1]}`, `{"$ref":"#/enum/9","enum":[1]}`, `{"$ref":"#/enum/-1","enum":[1]}`,
		`{"$ref":"#/type/0","type":"null"}`, `{"$ref":"#/const","const":{"type":7}}`, `{"enum":[]}`,
		`{"pattern":"("}`, `{"patternProperties":{"(":true}}`, `{"minLength":1e30}`,
	) {
		if sub := hub.SubscribeIfOffered(Filter(Object{"types": hub.Names("odd"), "schema": Raw(schema)})); sub != nil {
			taken = append(taken, sub)
		}
	}
	hub.Emit(hub.OfType("odd"), Object{"data": List("a")})
	for _, sub := range taken {
		sub.Get().Need("sub-create", 200)
	}
}

// tryHostile returns even where the hub drops the connection, unless it has stopped answering altogether.
func tryHostile(hub *Hub, path, body string) *Answer {
	a, err := hub.Try(PostRequest(path, body), 0)
	if a.FromGateway() {
		hub.Lost("%s: %v", a, err)
	}
	if err != nil {
		hub.Get("/info")
	}
	return a
}

// expectBodiesRefused spoils a good body of each route that takes one.
func expectBodiesRefused(hub *Hub, spoil func(good string) []string) {
	sub, e := hub.DeliveredOne()
	ack := Object{"cursor": e.Seq}
	routes := map[string]Object{"/events": hub.Draft(), "/subscriptions": hub.Request(), sub.Path + "/ack": ack}
	for path, good := range SortedMembers(routes) {
		for _, body := range spoil(string(Encode(good))) {
			Expect(tryHostile(hub, path, body)).To(BeInvalid(), "POST %s with the body %s", path, body)
		}
	}
	sub.ExpectPending("after the refusals", e)
}
