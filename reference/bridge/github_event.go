package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/client"
)

// A delivery is what an event keeps of a webhook's payload. The exported fields are the event's data:
// references by which an agent fetches the current state, and no bodies.
type delivery struct {
	guid, name, action string

	Repository string `json:"repository,omitempty"`
	Number     int64  `json:"number,omitempty"`
	Title      string `json:"title,omitempty"`
	URL        string `json:"url,omitempty"`
	Sender     string `json:"sender,omitempty"`
	CommentID  int64  `json:"comment_id,omitempty"`
	Label      string `json:"label,omitempty"`
	Ref        string `json:"ref,omitempty"`
	SHA        string `json:"sha,omitempty"`
	Conclusion string `json:"conclusion,omitempty"`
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
	"workflow_job", "workflow_run", "check_run", "check_suite", "deployment", "forkee",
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
	members := root.Map()
	about := func(path string) gjson.Result {
		for _, topic := range topics {
			if value := members[topic].Get(path); value.Type == gjson.Number || value.Str != "" {
				return value
			}
		}
		return gjson.Result{}
	}
	return delivery{
		guid: guid, name: name,
		action:     fmt.Sprintf("%.100s", notInType.ReplaceAllString(members["action"].Str, "_")),
		Repository: excerpt(members["repository"].Get("full_name").Str),
		Number:     about("number").Int(),
		Title:      excerpt(cmp.Or(about("title").Str, about("name").Str)),
		URL:        wholeURL(cmp.Or(about("html_url").Str, members["compare"].Str, members["repository"].Get("html_url").Str)),
		Sender:     excerpt(members["sender"].Get("login").Str),
		CommentID:  members["comment"].Get("id").Int(),
		Label:      excerpt(members["label"].Get("name").Str),
		Ref:        excerpt(cmp.Or(members["ref"].Str, about("head.ref").Str, about("head_branch").Str, about("tag_name").Str)),
		SHA:        excerpt(cmp.Or(about("head.sha").Str, about("head_sha").Str, members["after"].Str, members["sha"].Str)),
		Conclusion: excerpt(about("conclusion").Str),
	}, nil
}

func (d delivery) event() client.Event {
	event := client.Event{ID: d.guid, Type: "github." + d.name, Subject: d.Repository, Data: toJSON(d)}
	if d.action != "" {
		event.Type += "." + d.action
	}
	if d.Repository != "" && d.Number != 0 {
		event.Subject = fmt.Sprintf("%s#%d", d.Repository, d.Number)
	}
	return event
}
