package check

import (
	"net/url"
	"strings"
)

// HostedEnv says how to reach a hosted receiver, and what it is configured with for the whole run.
type HostedEnv struct {
	URL string
	// Origin is the suite's listener as the receiver sees it. What lies below Name there leads to the current check.
	Origin, Name                string
	Subscription, Token, Secret string
}

// HubPath is that of the scripted hub, below Origin.
func (h HostedEnv) HubPath() string { return "/" + h.Name + "/hub" }

// HubURL is the receiver's HUB_URL.
func (h HostedEnv) HubURL() string { return h.Origin + h.HubPath() }

// ChallengeURL asks a receiver to confirm a subscription to the topic. It keeps the query of the receiver's URL.
func ChallengeURL(receiver, topic, challenge string) string {
	query := url.Values{"hub.mode": {"subscribe"}, "hub.topic": {topic}, "hub.challenge": {challenge}}
	if strings.Contains(receiver, "?") {
		return receiver + "&" + query.Encode()
	}
	return receiver + "?" + query.Encode()
}
