package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/stoppable"
	"github.com/wakespec/wakespec/reference/internal/child"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

const (
	// These are exit statuses of `bb thread wait`.
	bbWaitTimedOut = 2
	bbThreadFailed = 4

	maxBBOutputBytes = 128 << 20
	// bbStopLimit is shorter than the time that a watcher gives its agent to stop.
	bbStopLimit = 4 * time.Second
)

var (
	bbAway = regexp.MustCompile(`Cannot connect to BB server|Cannot reach local host daemon|fetch failed|` +
		`request timed out|HTTP (429|5\d\d)\b`)
	bbThreadID = regexp.MustCompile(`^\w[\w-]{0,199}$`)

	bbUnavailableCategories = []string{
		"billing", "connection-failed", "internal", "overloaded", "rate-limit", "stream-disconnected", "unauthorized",
	}
)

// BB gives each batch to a new thread of BB (github.com/get-bb/bb), in its narrowest permission mode.
// The arguments go to `bb thread spawn`, and have to name a --project. A run is done if the thread's last turn is.
func (p Programs) BB(arguments ...string) (Handler, error) {
	path, err := exec.LookPath("bb")
	switch {
	case err != nil:
		return nil, errors.New("cannot find bb: install BB, or add its folder to PATH")
	case !hasFlag(arguments, "--project"):
		return nil, errors.New("BB needs a project: add `-- --project ID`, with an id from `bb project list`")
	case hasFlag(arguments, "--prompt", "--prompt-file"):
		return nil, errors.New("the events are the thread's prompt; give your own words with --instructions")
	}
	spawn := withDefaults(arguments,
		option{words: []string{"spawn", "--prompt-file", "-"}},
		option{[]string{"--json"}, []string{"--json"}},
		option{[]string{"--permission-mode", "accept-edits"}, []string{"--permission-mode"}},
	)
	b := bb{Programs: p, path: path}
	return func(ctx context.Context, tasks []Task) error {
		id, err := b.spawn(ctx, spawn, tasks)
		if err != nil {
			return fmt.Errorf("bb: %w", err)
		}
		if err := b.follow(ctx, id); err != nil {
			return fmt.Errorf("bb thread %s: %w", id, err)
		}
		return nil
	}, nil
}

type bb struct {
	Programs
	path string
}

// thread runs `bb thread`, and returns its output and exit status. The error quotes what it complained of.
func (b bb) thread(ctx context.Context, input []byte, arguments ...string) ([]byte, int, error) {
	output, complaint := cappedBuffer{limit: maxBBOutputBytes}, cappedBuffer{limit: maxReasonBytes}
	cmd := exec.Command(b.path, append([]string{"thread"}, arguments...)...)
	cmd.Env = child.Environment(b.Withheld...)
	cmd.Stdout, cmd.Stderr = &output, &complaint
	err := child.Run(ctx, cmd, input, stopGrace)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		// With --json it gives its error on standard output.
		printed := output.data[:min(len(output.data), maxReasonBytes)]
		reason := cmp.Or(strings.TrimSpace(string(complaint.data)+" "+string(printed)), exit.Error())
		return nil, exit.ExitCode(), failure(reason, bbAway.MatchString(reason))
	}
	if len(output.data) > maxBBOutputBytes {
		return nil, 0, fmt.Errorf("`bb thread %s` printed more than %d MiB", arguments[0], maxBBOutputBytes>>20)
	}
	return output.data, 0, err
}

func (b bb) spawn(ctx context.Context, arguments []string, tasks []Task) (string, error) {
	// BB's server starts the model, so no variable of ours reaches it.
	input, err := prompt(withHandoff(ctx, b.Instructions, "WAKE_EMIT_URL="+relayURL(ctx)+" wake"), tasks)
	if err != nil {
		return "", err
	}
	output, _, err := b.thread(ctx, input, arguments...)
	if err != nil {
		return "", err
	}
	var thread struct {
		ID string `json:"id"`
	}
	if json.Unmarshal(output, &thread) != nil || !bbThreadID.MatchString(thread.ID) {
		return "", fmt.Errorf("`bb thread spawn` printed no thread, but %.100q", output)
	}
	return thread.ID, nil
}

// ask outlasts a restart of BB, because the thread does: giving up would start a second one for the same events.
func (b bb) ask(ctx context.Context, arguments ...string) ([]byte, int, error) {
	for failures := 1; ; failures++ {
		output, status, err := b.thread(ctx, nil, arguments...)
		if status != 1 || !errors.Is(err, ErrUnavailable) {
			return output, status, err
		}
		if !delay.Sleep(ctx, min(delay.Backoff(failures), 15*time.Second)) {
			return nil, status, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// follow waits for the thread, and returns nil only if it did the work.
func (b bb) follow(ctx context.Context, id string) error {
	var ended error
	status := bbWaitTimedOut
	for status == bbWaitTimedOut {
		_, status, ended = b.ask(ctx, "wait", id, "--status", "idle", "--timeout", "1200")
	}
	if ended != nil && status != bbThreadFailed {
		return errors.Join(ended, b.stop(ctx, id))
	}
	// A thread that somebody stopped is idle too, so only its log tells how it ended.
	log, _, err := b.ask(ctx, "log", id, "--json", "--all")
	if err != nil {
		return err
	}
	if err := cmp.Or(bbVerdict(log), ended); err != nil {
		return err
	}
	if answer, _, err := b.thread(ctx, nil, "output", id); err == nil {
		showAnswer(stoppable.Writer(ctx, os.Stdout), string(answer))
	}
	return nil
}

// stop ends a thread that nobody waits for any more, since its events will go to another.
func (b bb) stop(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bbStopLimit)
	defer cancel()
	if _, _, err := b.thread(ctx, nil, "stop", id); err != nil {
		return fmt.Errorf("it may still be running: %s", err.Error())
	}
	return nil
}

// bbEvent is an element of `bb thread log --json`.
type bbEvent struct {
	Type  string `json:"type"`
	Scope struct {
		TurnID string `json:"turnId"`
	} `json:"scope"`
	Data struct {
		// Parent is set where the turn is a subagent's.
		Parent  string `json:"parentToolCallId"`
		Status  string `json:"status"`
		Message string `json:"message"`
		Detail  string `json:"detail"`
		Error   struct {
			Message string `json:"message"`
		} `json:"error"`
		ErrorInfo struct {
			Category string `json:"category"`
		} `json:"errorInfo"`
	} `json:"data"`
}

// bbVerdict is nil if the last of the thread's own turns was completed.
func bbVerdict(log []byte) error {
	var events []bbEvent
	_ = json.Unmarshal(log, &events) // other kinds of event give these members other shapes
	var status, reason, category string
	nested := map[string]bool{}
	for _, event := range events {
		if turn := event.Scope.TurnID; turn != "" && event.Type == "turn/started" {
			nested[turn] = event.Data.Parent != ""
		}
		if nested[event.Scope.TurnID] {
			continue
		}
		switch data := event.Data; event.Type {
		case "turn/started":
			status, reason, category = "", "", ""
		case "provider/error", "system/error":
			reason, category = strings.TrimSpace(data.Message+" "+data.Detail), data.ErrorInfo.Category
		case "turn/completed":
			status, reason = data.Status, cmp.Or(data.Error.Message, reason)
		}
	}
	switch {
	case status == "completed":
		return nil
	case status == "interrupted":
		return errors.New("it was stopped")
	case category != "" && category != "unknown":
		return failure(reason, slices.Contains(bbUnavailableCategories, category))
	}
	return failure(cmp.Or(reason, "its log shows no completed turn"), soundsUnavailable(reason))
}
