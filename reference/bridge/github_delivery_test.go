package bridge

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestThingsWithTheSameNumberHaveTheirOwnSubjects(t *testing.T) {
	g := NewWithT(t)
	for _, c := range []struct{ name, members, want string }{
		{"issues", `"issue":{"number":7},"milestone":{"number":2}`, "a/b#7"},
		{"pull_request_review", `"review":{"id":1},"pull_request":{"number":7}`, "a/b#7"},
		{"discussion", `"discussion":{"number":7}`, "a/b#7"},
		{"milestone", `"milestone":{"number":7}`, "a/b/milestone/7"},
		{"code_scanning_alert", `"alert":{"number":7}`, "a/b/code_scanning_alert/7"},
		{"dependabot_alert", `"alert":{"number":7}`, "a/b/dependabot_alert/7"},
		{"repository_vulnerability_alert", `"alert":{"number":7}`, "a/b/dependabot_alert/7"},
		{"secret_scanning_alert", `"alert":{"number":7}`, "a/b/secret_scanning_alert/7"},
		{"secret_scanning_alert_location", `"alert":{"number":7}`, "a/b/secret_scanning_alert/7"},
		{"push", `"ref":"main"`, "a/b"},
	} {
		d, err := parseDelivery("guid", c.name, []byte(`{"repository":{"full_name":"a/b"},`+c.members+`}`))
		g.Expect(err).To(Succeed())
		g.Expect(d.event()).To(And(HaveField("Subject", c.want), HaveField("ID", "guid")), c.name)
	}
}

func TestAnEventSaysWhatCameOfWhichCommit(t *testing.T) {
	g := NewWithT(t)
	for _, c := range []struct{ name, payload, want string }{
		{"status", `{"sha":"abc","state":"failure","context":"ci/test","target_url":"u","name":"a/b"}`,
			`{"sha":"abc","state":"failure","title":"ci/test","url":"u"}`},
		{"pull_request", `{"pull_request":{"state":"closed","merged":true}}`, `{"state":"closed","merged":true}`},
		{"pull_request", `{"pull_request":{"state":"closed","merged":false}}`, `{"state":"closed","merged":false}`},
		{"pull_request", `{"pull_request":{"merged":null}}`, `{}`},
		{"pull_request_review", `{"review":{"state":"approved"},"pull_request":{"state":"open"}}`,
			`{"state":"approved"}`},
		{"merge_group", `{"merge_group":{"head_sha":"abc","head_ref":"queue","base_sha":"def"}}`,
			`{"sha":"abc","ref":"queue"}`},
		{"deployment_status",
			`{"deployment_status":{"state":"error"},"deployment":{"sha":"abc","ref":"main","environment":"live"}}`,
			`{"state":"error","sha":"abc","ref":"main","environment":"live"}`},
		{"commit_comment", `{"comment":{"id":9,"commit_id":"abc"}}`, `{"comment_id":9,"sha":"abc"}`},
		{"code_scanning_alert", `{"alert":{"state":"fixed"},"commit_oid":"abc"}`, `{"state":"fixed","sha":"abc"}`},
	} {
		d, err := parseDelivery("guid", c.name, []byte(c.payload))
		g.Expect(err).To(Succeed())
		g.Expect(d.event().Data).To(MatchJSON(c.want), c.name)
	}
}
