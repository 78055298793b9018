package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/client"
)

// A delivery is what an event keeps of a webhook's payload. The exported fields are the event's data:
// references by which an agent fetches the current state, and no bodies.
type delivery struct {
	guid, name, action string
	numbered           string // the topic that Number is of

	Repository  string `json:"repository,omitempty"`
	Number      int64  `json:"number,omitempty"`
	Title       string `json:"title,omitempty"`
	URL         string `json:"url,omitempty"`
	Sender      string `json:"sender,omitempty"`
	CommentID   int64  `json:"comment_id,omitempty"`
	Label       string `json:"label,omitempty"`
	Ref         string `json:"ref,omitempty"`
	SHA         string `json:"sha,omitempty"`
	Conclusion  string `json:"conclusion,omitempty"`
	State       string `json:"state,omitempty"`
	Merged      *bool  `json:"merged,omitempty"`
	Environment string `json:"environment,omitempty"`
}

var (
	guidShape = regexp.MustCompile(`^[!-~]{1,200}$`)
	nameShape = regexp.MustCompile(`^[A-Za-z0-9_]{1,100}$`)
	// The action of a repository_dispatch is the caller's own text.
	notInType = regexp.MustCompile(`[,*\pC]`)
)

// topics are the members of a payload that can say what it is about, the most specific first.
var topics = []string{
	"comment", "review", "issue", "pull_request", "discussion", "release", "milestone", "alert",
	"workflow_job", "workflow_run", "check_run", "check_suite", "deployment_status", "deployment", "merge_group",
	"forkee",
}

// A githubPayload is the members of a delivery's body, by name.
type githubPayload map[string]gjson.Result

// find returns the most specific topic that has a number or a text at the path, and that value.
func (p githubPayload) find(path string) (topic string, value gjson.Result) {
	for _, topic := range topics {
		if value := p[topic].Get(path); value.Type == gjson.Number || value.Str != "" {
			return topic, value
		}
	}
	return "", gjson.Result{}
}

// about returns the text at the first of the paths that any topic has.
func (p githubPayload) about(paths ...string) string {
	for _, path := range paths {
		if _, value := p.find(path); value.Str != "" {
			return value.Str
		}
	}
	return ""
}

func parseDelivery(guid, name string, payload []byte) (delivery, error) {
	if !guidShape.MatchString(guid) {
		return delivery{}, errors.New("X-GitHub-Delivery is missing or malformed")
	}
	if !nameShape.MatchString(name) {
		return delivery{}, errors.New("X-GitHub-Event is missing or malformed")
	}
	root := gjson.ParseBytes(payload)
	if !json.Valid(payload) || !root.IsObject() {
		return delivery{}, errors.New("the payload is not a JSON object")
	}
	p := githubPayload(root.Map())
	numbered, number := p.find("number")
	link := cmp.Or(p.about("html_url"), p["compare"].Str, p["target_url"].Str, p["repository"].Get("html_url").Str)
	sha := cmp.Or(p.about("head.sha", "head_sha"), p["after"].Str, p["sha"].Str, p["commit_oid"].Str,
		p.about("sha", "commit_id"))
	d := delivery{
		guid: guid, name: name, numbered: numbered,
		action:      fmt.Sprintf("%.100s", notInType.ReplaceAllString(p["action"].Str, "_")),
		Repository:  excerpt(p["repository"].Get("full_name").Str),
		Number:      number.Int(),
		Title:       excerpt(cmp.Or(p.about("title", "name"), p["context"].Str)),
		URL:         wholeURL(link),
		Sender:      excerpt(p["sender"].Get("login").Str),
		CommentID:   p["comment"].Get("id").Int(),
		Label:       excerpt(p["label"].Get("name").Str),
		Ref:         excerpt(cmp.Or(p["ref"].Str, p.about("head.ref", "head_branch", "tag_name", "head_ref", "ref"))),
		SHA:         excerpt(sha),
		Conclusion:  excerpt(p.about("conclusion")),
		State:       excerpt(cmp.Or(p["state"].Str, p.about("state"))),
		Environment: excerpt(cmp.Or(p["environment"].Str, p.about("environment"))),
	}
	if merged := p["pull_request"].Get("merged"); merged.IsBool() {
		d.Merged = new(merged.Bool())
	}
	return d, nil
}

func (d delivery) event() client.Event {
	event := client.Event{ID: d.guid, Type: "github." + d.name, Subject: d.subject(), Data: toJSON(d)}
	if d.action != "" {
		event.Type += "." + d.action
	}
	return event
}

// subject names one thing. Issues, pull requests and discussions share a series of numbers,
// while milestones and each kind of alert have their own.
func (d delivery) subject() string {
	switch {
	case d.Repository == "" || d.Number == 0:
		return d.Repository
	case d.numbered == "issue" || d.numbered == "pull_request" || d.numbered == "discussion":
		return fmt.Sprintf("%s#%d", d.Repository, d.Number)
	}
	series := d.numbered
	if d.name == "repository_vulnerability_alert" { // the older event for the same alerts
		series = "dependabot_alert"
	} else if series == "alert" {
		series = strings.TrimSuffix(d.name, "_location")
	}
	return fmt.Sprintf("%s/%s/%d", d.Repository, series, d.Number)
}
