package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/githubtest"
)

// commentingAgent comments on the issue of every event that it is handed, as an agent that could wake itself would.
func commentingAgent() {
	for tasks := json.NewDecoder(os.Stdin); tasks.More(); {
		var task struct {
			Event struct{ Data struct{ Number int } }
		}
		if err := tasks.Decode(&task); err != nil {
			log.Fatal(err)
		}
		answer, err := http.Post(fmt.Sprintf("%s/%d", os.Args[1], task.Event.Data.Number), "text/plain", strings.NewReader("On it"))
		if err != nil {
			log.Fatal(err)
		}
		answer.Body.Close()
	}
}

// A repository is a stand-in for GitHub, bridged to a hub.
type repository struct {
	*bridgedHub
	github  *githubtest.Server
	webhook string // empty if the bridge does not listen
}

func (r repository) deliver(d githubtest.Delivery) {
	if r.webhook == "" {
		r.github.Record(d)
	} else {
		r.Expect(r.github.Send(r.webhook, d)).To(Equal(200))
	}
}

func TestAnOpenedIssueGetsOneComment(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		listens, reconciles bool
		arrive              func(repository, githubtest.Delivery)
	}{
		"delivered":   {listens: true, arrive: repository.deliver},
		"no listener": {reconciles: true, arrive: repository.deliver},
		"repeated": {true, true, func(r repository, d githubtest.Delivery) {
			r.deliver(d)
			r.deliver(d)
		}},
		"dropped": {true, true, func(r repository, d githubtest.Delivery) { r.github.Record(d) }},
		"hub down": {true, true, func(r repository, d githubtest.Delivery) {
			r.kill()
			r.Expect(r.github.Send(r.webhook, d)).To(Equal(503))
			r.start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := repository{bridgedHub: startBridgedHub(t), github: githubtest.Start(t)}
			arguments := []string{"bridge", "github", "--api-url", r.github.APIURL, "--ignore-sender", "agent[bot]"}
			if c.listens {
				arguments = append(arguments, "--listen", "127.0.0.1:0", "--secret", githubtest.Secret)
			}
			if c.reconciles {
				arguments = append(arguments, "--repo", githubtest.Repo, "--hook-id", strconv.Itoa(githubtest.HookID), "--interval", "100ms")
			}
			bridge := startWake(t, r.emitterEnv("github", "GITHUB_TOKEN="+githubtest.Token), arguments...)
			if c.listens {
				r.webhook = bridge.url() + "/github"
			}
			comments := make(chan int, 100)
			issues := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				number, _ := strconv.Atoi(request.URL.Path[1:])
				comments <- number
			}))
			t.Cleanup(issues.Close)
			subscription := r.watch("commenting-agent " + issues.URL)

			// GitHub reports the agent's comment like any other, and then there is nothing left to do.
			expectOneComment := func(number int) {
				r.Eventually(comments).Should(Receive(Equal(number)))
				comment := r.github.Commented(number, "agent[bot]")
				r.deliver(comment)
				bridge.await("ignored a sender.*" + comment.GUID)
				r.Eventually(subscription).Should(And(HaveField("Pending", 0), HaveField("UnansweredWakes", 0)))
				r.Expect(comments).To(BeEmpty())
				r.Expect(r.events()).To(And(HaveLen(number), HaveEach(HaveField("Type", "github.issues.opened"))))
			}
			first := r.github.IssueOpened(1, "ada")
			c.arrive(r, first)
			expectOneComment(1)

			// A late redelivery is no new work either, and the next issue shows that all are still listening.
			r.deliver(first)
			r.deliver(r.github.IssueOpened(2, "ada"))
			expectOneComment(2)
			r.Expect(bridge.printed()).NotTo(Or(ContainSubstring(githubtest.Token), ContainSubstring(githubtest.Secret)))
		})
	}
}
