package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	keepsServing = "keeps-serving"
	// maxDeaths bounds the time spent on a hub that dies again and again among parallel checks.
	maxDeaths = 20
)

var killsTheHub = signature{fixed: "the hub stops serving"}

// An attempt is a check, with a result that may not be its last.
type attempt struct {
	planned
	*result
}

// runTogether runs checks in parallel. If the hub dies, the results that its death could have caused are dropped,
// the check that kills it is sought, and the others run again. So do those that were under way when it proved to
// have a limit.
func (rd *round) runTogether(ctx context.Context, checks []planned) {
	for deaths := 0; len(checks) > 0 && ctx.Err() == nil && rd.hub.gone == nil; {
		suspects, death := rd.batch(ctx, checks)
		if death != nil && ctx.Err() == nil {
			rd.investigate(ctx, suspects, death)
			if deaths++; deaths > maxDeaths {
				rd.giveUp(fmt.Errorf("it died %d times", deaths))
			}
		}
		rd.workers.Shrink() // their memory is for the checks that need more
		rd.runHindered(ctx)
		checks = slices.DeleteFunc(checks, func(c planned) bool { return rd.resultOf(c) != nil })
	}
}

func (rd *round) resultOf(c planned) *result {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	return rd.results[c.ID]
}

func (rd *round) runHindered(ctx context.Context) {
	hindered := rd.hindered
	rd.hindered = nil
	for _, first := range hindered {
		rd.runAlone(ctx, first.planned)
		failed := first.Ending == check.Broken || first.Ending == check.Blocked
		if again := rd.resultOf(first.planned); failed && again != nil && again.Ending == check.Held {
			rd.note("%s failed while some of its requests were being turned away, and passed when it ran by itself.",
				first.ID)
		}
	}
}

// batch runs checks until they are done, the hub is dead, or the pacing begins.
// The suspects had a request in flight when the hub died, and come in the order of those.
func (rd *round) batch(outer context.Context, checks []planned) (suspects []attempt, death error) {
	ctx, abort := context.WithCancel(outer)
	defer abort()
	if rd.pacer.rate() == 0 {
		go func() {
			select {
			case <-rd.pacer.began:
				abort()
			case <-ctx.Done():
			}
		}()
	}
	var mu sync.Mutex
	rd.each(ctx, checks, func(c planned) {
		res := rd.execute(ctx, c, false)
		var problem error
		if !res.Ending.Blameless() {
			problem = cmp.Or(ctx.Err(), rd.deathAfter(ctx, res))
		}
		if problem == nil {
			if floods := rd.keepOrPostpone(c, res); floods == maxTroubles {
				abort() // to see whether they end at all, before every check has met one
			}
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			death = problem
			abort()
		}
		if res.lost != nil {
			suspects = append(suspects, attempt{c, res})
		}
	})
	if death == nil && ctx.Err() == nil {
		death = rd.hub.probe(ctx, rd.Slack)
	}
	slices.SortFunc(suspects, func(a, b attempt) int { return last(a.lost).Sent.Compare(last(b.lost).Sent) })
	return suspects, death
}

// keepOrPostpone returns how many checks have been postponed for the size of their answers.
func (rd *round) keepOrPostpone(c planned, res *result) (floods int) {
	if !res.Hindered {
		rd.keep(c, res)
		return 0
	}
	rd.mu.Lock()
	defer rd.mu.Unlock()
	rd.hindered = append(rd.hindered, attempt{c, res})
	for _, each := range rd.hindered {
		if each.Trouble == check.Flood {
			floods++
		}
	}
	return floods
}

// everyRoute is a short check that uses each route of core.
const everyRoute = "hub/contract/json"

// deathAfter returns an error if the hub no longer serves. One that has left a request unanswered may be
// deadlocked, though it still answers /info.
func (rd *round) deathAfter(ctx context.Context, res *result) error {
	if err := rd.hub.probe(ctx, rd.Slack); err != nil || res.Trouble != check.Silence {
		return err
	}
	i := slices.IndexFunc(rd.catalog, func(c planned) bool { return c.ID == everyRoute })
	if i < 0 {
		return nil
	}
	_, err, _ := rd.canary.Do("", func() (any, error) {
		if again := rd.execute(ctx, rd.catalog[i], false); again.Trouble == check.Silence {
			return nil, fmt.Errorf("it seems deadlocked: GET /info is answered, but not %s", again.Message)
		}
		return nil, nil
	})
	return err
}

// investigate restarts the hub and tries the suspects one at a time. Only a check that ran alone can be blamed.
func (rd *round) investigate(ctx context.Context, suspects []attempt, death error) {
	unexplained := finding{requirement: keepsServing, signature: killsTheHub}
	unexplained.message = fmt.Sprintf("The hub stopped answering while checks ran in parallel: %v.", death)
	if len(suspects) > 0 {
		first := suspects[0]
		unexplained.seenIn, unexplained.exchanges = first.ID, first.lost
		unexplained.message += fmt.Sprintf(
			" The likeliest cause is %s of %s, the first request that it left unanswered.",
			last(first.lost), first.ID)
	}
	unexplained.message += rd.hub.processState()

	if len(suspects) > 0 && transport.IsSilence(death) && rd.hub.canRestart() && rd.hub.probe(ctx, 0) == nil {
		// A hub that was only slow has not stopped serving.
		message := fmt.Sprintf("The hub stalled while checks ran in parallel (%v), and then answered again. "+
			"A slow hub needs a larger --slack or a lower --parallel.", death)
		rd.keep(suspects[0].planned, ended(check.Lost, message, suspects[0].lost))
		return
	}
	if !rd.hub.canRestart() {
		// It may as well have been stopped, or the network cut, so this is no verdict.
		if len(suspects) > 0 {
			rd.keep(suspects[0].planned, ended(check.Lost, unexplained.message, unexplained.exchanges))
		}
		rd.note("%s", unexplained.message)
		rd.revive(ctx)
		return
	}
	rd.revive(ctx)
	for _, s := range suspects {
		if rd.runAlone(ctx, s.planned) {
			return
		}
	}
	rd.deaths = append(rd.deaths, unexplained)
}

// runAlone runs a check with the hub to itself, and reports whether it killed the hub.
func (rd *round) runAlone(ctx context.Context, c planned) (killed bool) {
	if rd.hub.gone != nil {
		return false
	}
	rd.each(ctx, []planned{c}, func(c planned) {
		res := rd.executeAlone(ctx, c)
		if !res.counts(ctx) {
			return
		}
		if rd.hub.gone != nil { // a restart that the check asked for failed, and the check has said so
			rd.giveUp(rd.hub.gone)
		} else if death := rd.deathAfter(ctx, res); death != nil && ctx.Err() == nil {
			killed = true
			rd.backlog.finish() // the blame shows exchanges of the check
			rd.blame(c, res, death)
			rd.revive(ctx)
		}
		rd.keep(c, res)
	})
	return killed
}

// triesAlone is how often a check runs before it is left without a verdict, where refusals spoil what it times.
const triesAlone = 5

// executeAlone runs a check again only if it could not tell. A failure stands.
func (rd *round) executeAlone(ctx context.Context, c planned) *result {
	for try := 1; ; try++ {
		res := rd.execute(ctx, c, true)
		spoilt := res.Hindered && res.Ending == check.Inconclusive && res.Trouble == ""
		if !spoilt || try == triesAlone || ctx.Err() != nil {
			return res
		}
	}
}

func (rd *round) blame(c planned, res *result, death error) {
	if res.lost != nil {
		res.excerpt = res.lost
	} else if res.lastAnswered != nil {
		res.excerpt = res.lastAnswered
	}
	request := "a request of this check"
	if len(res.excerpt) > 0 {
		request = last(res.excerpt).String()
	}
	res.Ending, res.BlockedBy, res.signature = check.Blocked, keepsServing, killsTheHub
	contrast := check.Contrast("an answer, and a hub that keeps serving", death.Error())
	res.Message = request + " killed the hub\n" + contrast + rd.hub.processState()
	if c.Requires == keepsServing {
		res.Ending = check.Broken
	}
	// Ahead of any death that could not be explained, since the first is the one that is shown.
	rd.deaths = slices.Insert(rd.deaths, 0, finding{keepsServing, c.ID, res.Message, res.excerpt, killsTheHub})
}

func (rd *round) revive(ctx context.Context) {
	if !rd.hub.canRestart() {
		rd.giveUp(errors.New("with --start CMD the suite would have started it again"))
	} else if err := rd.hub.restart(ctx); err != nil {
		rd.giveUp(err)
	}
}

func (rd *round) giveUp(reason error) {
	rd.hub.gone = reason
	rd.note("The hub is down, so the remaining checks were not run: %v.", reason)
}

// isLost reports whether a request reached the hub and got no answer from it.
// A wait that was being held is cut by any death, and so points to nothing.
func isLost(e *check.Exchange) bool {
	held := strings.HasSuffix(e.Path, "/wait") && e.Answered.Sub(e.Sent) > 100*time.Millisecond
	unanswered := e.Status == http.StatusBadGateway || e.Status == 0 && e.Written
	return e.Path != "" && unanswered && !held
}

func last[E any](list []E) E { return list[len(list)-1] }
