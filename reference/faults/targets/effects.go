package targets

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// onEffect wraps the handling of each event. post posts its effect.
func (r *agentRig) onEffect(wrapper func(task agent.Task, post func(agent.Task) error) error) {
	next := r.Handle
	r.Handle = func(ctx context.Context, tasks []agent.Task) error {
		return wrapper(tasks[0], func(task agent.Task) error { return next(ctx, []agent.Task{task}) })
	}
}

// withKey replaces the key of each effect.
func withKey(key func(r *agentRig, event client.Event) string) func(*agentRig) {
	return func(r *agentRig) {
		r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
			task.IdempotencyKey = key(r, task.Event)
			return post(task)
		})
	}
}

func (r *agentRig) key(event client.Event, index int) string {
	return agent.IdempotencyKey(r.Subscription, event, "0", "handle", index)
}

// forgiveEffects takes the failures that it selects for successes.
func forgiveEffects(selects func(error) bool) func(*agentRig) {
	return func(r *agentRig) {
		r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
			if err := post(task); err != nil && !selects(err) {
				return err
			}
			return nil
		})
	}
}

// forgiveStatus takes each status that begins with the digits for a success.
func forgiveStatus(digits string) func(*agentRig) {
	return forgiveEffects(func(err error) bool { return strings.Contains(err.Error(), "the answer was "+digits) })
}

// tryEffects posts an effect up to so many times, and returns what giveUp makes of the last failure.
func tryEffects(tries int, giveUp func(error) error) func(*agentRig) {
	return func(r *agentRig) {
		r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
			err := post(task)
			for try := 1; err != nil && try < tries && delay.Sleep(r.ctx, 100*time.Millisecond); try++ {
				err = post(task)
			}
			return giveUp(err)
		})
	}
}

func effectsVariants() []variant {
	var made []variant
	add := func(name, rule, summary string, apply func(*agentRig)) {
		run := func(ctx context.Context) error { return runAgent(ctx, apply) }
		made = append(made, variant{describe(roleEffects, name, rule, summary), run})
	}

	add("posts-twice", "posts", "posts each effect twice", func(r *agentRig) {
		r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
			return errors.Join(post(task), post(task))
		})
	})
	add("never-acks", "posts", "posts the effects and acks none", func(r *agentRig) { swallow(r.Hub, "/ack") })

	add("random-key", "key", "makes up a key for each effect", withKey(func(*agentRig, client.Event) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))
	}))
	add("key-without-source", "key", "omits the source in the key", withKey(func(r *agentRig, e client.Event) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(r.Subscription+"/"+e.ID+":0:handle:0")))
	}))
	add("key-of-escaped-id", "key", "URL-encodes the id in the key", withKey(func(r *agentRig, e client.Event) string {
		e.ID = url.PathEscape(e.ID)
		return r.key(e, 0)
	}))
	add("key-counts-wakes", "key", "counts the wakes that failed in the key's index", func(r *agentRig) {
		failed := max(r.look().UnansweredWakes-1, 0)
		withKey(func(r *agentRig, e client.Event) string { return r.key(e, failed) })(r)
	})

	add("acks-before-effect", "ack-after", "acks an event, and then posts its effect", func(r *agentRig) {
		r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
			return errors.Join(r.ack(task.Event.Seq), post(task))
		})
	})
	add("acks-beside-effect", "ack-after", "waits only a moment for an effect's answer, and then acks", ackBesideEffect)
	add("ignores-failed-effect", "ack-after", "acks an event whatever became of its effect",
		forgiveEffects(func(error) bool { return true }))
	add("drops-refused-effect", "ack-after", "acks an event whose effect got a 4xx", forgiveStatus("4"))
	add("takes-3xx-for-done", "ack-after", "acks an event whose effect got any status below 400", forgiveStatus("3"))
	add("takes-404-for-done", "ack-after", "acks an event whose effect got a 404", forgiveStatus("404"))
	add("takes-409-for-done", "ack-after", "takes a 409 for a sign that the effect has happened", forgiveStatus("409"))
	add("takes-410-for-done", "ack-after", "acks an event whose effect got a 410", forgiveStatus("410"))
	add("takes-429-for-done", "ack-after", "acks an event whose effect got a 429", forgiveStatus("429"))
	add("gives-up-on-effect", "ack-after", "acks an event whose effect has failed three times",
		tryEffects(3, func(error) error { return nil }))

	add("trusts-earlier-run", "again", "after a wake with no ack, takes the oldest event's effect for done",
		func(r *agentRig) {
			done := r.look().UnansweredWakes > 1
			r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
				if done {
					done = false
					return nil
				}
				return post(task)
			})
		})

	add("persistent", "", "repeats a failed effect until it succeeds",
		tryEffects(1000, func(err error) error { return err }))
	add("all-at-once", "", "posts the effects of a batch side by side, and acks them together", postSideBySide)
	add("page-by-page", "", "reads one page in each run, and acks each event twice", func(r *agentRig) {
		r.run = r.workOnePage
	})
	return made
}

func ackBesideEffect(r *agentRig) {
	r.onEffect(func(task agent.Task, post func(agent.Task) error) error {
		answered := make(chan error, 1)
		go func() { answered <- post(task) }()
		select {
		case err := <-answered:
			return err
		case <-time.After(200 * time.Millisecond):
			return nil
		}
	})
}

func postSideBySide(r *agentRig) {
	next := r.Handle
	r.OneByOne = false
	r.Handle = func(ctx context.Context, tasks []agent.Task) error {
		failures := make([]error, len(tasks))
		var posting sync.WaitGroup
		for i := range tasks {
			posting.Go(func() { failures[i] = next(ctx, tasks[i:i+1]) })
		}
		posting.Wait()
		return errors.Join(failures...)
	}
}
