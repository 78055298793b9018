package client

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAnEntryOfAHubsOwnKindMayHaveAnyMembers(t *testing.T) {
	g := NewWithT(t)
	var entries []Entry
	text := `[{"kind":"audit","by":"hub","from":{"a":1},"pending":"many"},{"kind":"ack","by":"operator","from":1,"to":"2"}]`
	g.Expect(json.Unmarshal([]byte(text), &entries)).To(Succeed())
	g.Expect(entries).To(Equal([]Entry{{Kind: "audit", By: "hub"}, {Kind: "ack", By: "operator", From: "1", To: "2"}}))
}
