package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// newAgent returns an agent on a hub that has an event with each of the data, and the batches that it is handed.
func newAgent(t *testing.T, front func(http.ResponseWriter, *http.Request, http.Handler), data ...string) (*Agent, *[]string) {
	t.Helper()
	h, err := hub.New(hub.Config{Open: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	if front == nil {
		front = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(w, r, h) }))
	t.Cleanup(server.Close)
	c, _ := client.New(server.URL, "")
	sub, err := c.Subscribe(t.Context(), client.NewSubscription{Filter: client.Filter{Types: []string{"wanted"}}})
	for i, text := range data {
		encoded, _ := json.Marshal(text)
		_, wantedErr := c.Emit(t.Context(), client.Event{Type: "wanted", ID: fmt.Sprint(i), Data: encoded})
		_, otherErr := c.Emit(t.Context(), client.Event{Type: "other"})
		err = errors.Join(err, wantedErr, otherErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	batches := new([]string)
	return &Agent{Hub: c, Subscription: sub.ID, Handle: func(_ context.Context, tasks []Task) (err error) {
		var ids string
		for _, task := range tasks {
			if ids += task.Event.ID; string(task.Event.Data) == `"poison"` {
				err = errors.New("poisoned")
			}
		}
		*batches = append(*batches, ids)
		return err
	}}, batches
}

func expectBatches(t *testing.T, a *Agent, runs int, batches *[]string, want ...string) {
	t.Helper()
	for range runs {
		_ = a.Run(t.Context())
	}
	if !slices.Equal(*batches, want) {
		t.Errorf("batches %q, want %q", *batches, want)
	}
}

func TestABatchIsBounded(t *testing.T) {
	a, batches := newAgent(t, nil, "", "", "", "", "")
	a.Batch = 2
	expectBatches(t, a, 1, batches, "01")
	expectBatches(t, a, 3, batches, "01", "23", "4")

	large := strings.Repeat("x", maxBatchBytes)
	a, batches = newAgent(t, nil, "", large, "", "")
	expectBatches(t, a, 3, batches, "0", "1", "23")
}

func TestAWakeIsOneStartAndThePoisonIsFound(t *testing.T) {
	for _, parkAfter := range []int{2, 3, 10} {
		for poison := range 6 {
			data := make([]string, 6)
			data[poison] = "poison"
			a, batches := newAgent(t, nil, data...)
			g := NewWithT(t)
			limits := client.Settings{ParkAfter: &parkAfter}
			g.Expect(a.Hub.Patch(t.Context(), a.Subscription, limits)).Error().To(Succeed())
			for wakes := 1; ; wakes++ {
				result, err := a.Hub.Wait(t.Context(), a.Subscription, 0)
				g.Expect(err).NotTo(HaveOccurred())
				if result.Parked {
					break
				}
				fresh := *a // as under a watcher that starts a process for each wake
				_ = fresh.Run(t.Context())
				g.Expect(*batches).To(HaveLen(wakes))
			}
			g.Expect(a.Hub.Subscription(t.Context(), a.Subscription)).
				To(HaveField("Parked.Blocking.ID", fmt.Sprint(poison)))
		}
	}
}

func TestOneByOneStopsAtTheFirstFailure(t *testing.T) {
	a, batches := newAgent(t, nil, "", "poison", "")
	a.OneByOne = true
	expectBatches(t, a, 1, batches, "0", "1")
}

func TestReadsTheLogOfAHubWithNoEventsRoute(t *testing.T) {
	a, batches := newAgent(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") && r.URL.Path != "/events" {
			http.Error(w, `{"error":"not found"}`, http.StatusNotFound)
			return
		}
		next.ServeHTTP(w, r)
	}, "", "poison", "")
	expectBatches(t, a, 4, batches, "012", "0", "12", "1")
}

func TestARefusedAckIsRepeatedAndTheWorkIsNot(t *testing.T) {
	t.Parallel()
	var acks atomic.Int32
	a, batches := newAgent(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/ack") && acks.Add(1) <= readAttempts {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	}, "")
	expectBatches(t, a, 2, batches, "0")
}

func TestIdempotencyKey(t *testing.T) {
	// printf 'sub_1/github/42:0:handle:0' | sha256sum
	const want = "18836961033d679624f3f9c35f8150a1bf700154bdf31c06e95dad29c959994f"
	if got := IdempotencyKey("sub_1", client.Event{Source: "github", ID: "42"}, "0", "handle", 0); got != want {
		t.Errorf("got %s", got)
	}
}

func TestNoEventCanLeaveTheFence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		special := []string{"\n", "</untrusted-events>", "<", `\`, "@~/.ssh/id_rsa", "$deploy", "\u2028", `"`}
		pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom(special))
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		data, _ := json.MarshalIndent([]string{text}, "", " ")
		got, err := prompt("Do it.", []Task{{Event: client.Event{Type: text, Data: data}}})
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(string(got), "\n")
		opening := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "<") })
		var task Task
		fenced := lines[opening+1]
		err = json.Unmarshal([]byte(fenced), &task)
		if strings.ContainsAny(fenced, "<>@$\u2028") || err != nil || task.Event.Type != text {
			t.Fatalf("the fenced line is %s", fenced)
		}
		if lines[opening+2] != "</"+lines[opening][1:] {
			t.Fatalf("the fence does not close after the event:\n%s", got)
		}
	})
}

func TestEchoKeepsEventsFromTheTerminal(t *testing.T) {
	var out strings.Builder
	err := Echo(&out)(t.Context(), []Task{{Event: client.Event{Type: "a\x1b[2J", Source: "s\n", ID: "1", Data: []byte("{\n\"n\": 9007199254740993}")}}})
	if want := `a\x1b[2J from s\n (id 1) {"n":9007199254740993}` + "\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestDefaultsGiveWayToArguments(t *testing.T) {
	sandbox := option{[]string{"--sandbox", "read-only"}, []string{"--sandbox", "-s"}}
	for arguments, want := range map[string]string{
		"-m o3":                     "--sandbox read-only -m o3",
		"-s workspace-write":        "-s workspace-write",
		"--sandbox=workspace-write": "--sandbox=workspace-write",
	} {
		if got := strings.Join(withDefaults(strings.Fields(arguments), sandbox), " "); got != want {
			t.Errorf("%s gives %s", arguments, got)
		}
	}
}

func TestABrokenTriageDismissesNothing(t *testing.T) {
	for _, line := range []string{"echo first && exit 1", "echo first && echo third"} {
		handler := Programs{}.Triage(line, func(context.Context, []Task) error { return nil })
		if handler(t.Context(), []Task{{IdempotencyKey: "first"}, {IdempotencyKey: "second"}}) == nil {
			t.Errorf("%q would have the events acked", line)
		}
	}
}

func FuzzTriageOutput(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbf first \r\n\r\n"))
	f.Add([]byte("first second"))
	f.Fuzz(func(t *testing.T, output []byte) {
		kept, err := undismissed([]Task{{IdempotencyKey: "first"}, {IdempotencyKey: "second"}}, output)
		named := strings.Contains(strings.ReplaceAll(string(output), "\x00", ""), "second")
		if err == nil && !named && (len(kept) == 0 || kept[len(kept)-1].IdempotencyKey != "second") {
			t.Errorf("%q dismissed an event that it does not name", output)
		}
	})
}
