package agent

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
)

// codexSandboxFlags each choose a sandbox, and Codex refuses some of them beside --sandbox.
var codexSandboxFlags = []string{
	"--sandbox", "-s", "--full-auto", "--approve-for-me", "--not-so-yolo",
	"--dangerously-bypass-approvals-and-sandbox", "--yolo",
}

// callDenial is in the error of a tool's call that Codex did not let through.
var callDenial = anyOf(`cancell?ed|rejected|declined|denied|blocked|approval|not allowed`)

var codexJSONFlags = []string{"--json", "--experimental-json"}

// Codex runs `codex exec` in its read-only sandbox. Arguments widen that.
// A run fails if its turn does, or if a tool was denied and no other worked.
// A sandbox that cannot start is an error at once.
func (p Programs) Codex(arguments ...string) (Handler, error) {
	all := withDefaults(arguments,
		option{[]string{"--sandbox", "read-only"}, codexSandboxFlags},
		option{[]string{"--skip-git-repo-check"}, []string{"--skip-git-repo-check"}},
		option{[]string{"--json"}, codexJSONFlags},
	)
	handler, err := p.model(model{
		program: "codex", product: "the Codex CLI",
		arguments: slices.Concat([]string{"exec"}, all, []string{"-"}),
		raw:       hasFlag(arguments, codexJSONFlags...),
		follow:    func(out io.Writer) transcript { return &codexTranscript{out: out} },
	})
	if err != nil {
		return nil, err
	}
	if err := p.tryCodexSandbox(arguments); err != nil {
		return nil, err
	}
	return handler, nil
}

// codexLine is a line of `codex exec --json`.
type codexLine struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
	Item codexItem `json:"item"`
}

type codexItem struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Text    string `json:"text"`
	Message string `json:"message"`
	Output  string `json:"aggregated_output"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
}

type codexTranscript struct {
	out io.Writer

	answer     string
	completed  bool
	lastError  string // unless Codex has got over it, as it may over a lost connection
	blocked    string // why a tool did not run
	toolWorked bool
}

func (t *codexTranscript) read(text []byte) {
	var line codexLine
	_ = json.Unmarshal(text, &line) // other kinds of line give these members other shapes
	switch line.Type {
	case "item.started":
		t.lastError = ""
	case "item.completed":
		t.readItem(line.Item)
	case "turn.completed":
		t.completed, t.lastError = true, ""
	case "turn.failed":
		t.completed, t.lastError = false, cmp.Or(line.Error.Message, t.lastError, "the turn failed")
	case "error":
		t.lastError = cmp.Or(line.Message, "an error")
	}
}

func (t *codexTranscript) readItem(item codexItem) {
	if item.Type != "error" {
		t.lastError = ""
	}
	switch item.Type {
	case "agent_message":
		t.answer = item.Text
	case "error":
		if sandboxWarning.MatchString(item.Message) {
			t.blocked = item.Message
		}
	case "command_execution":
		switch {
		case item.Status == "declined":
			t.blocked = "a command was declined"
		case item.Status == "failed" && sandboxFailure.MatchString(item.Output):
			t.blocked = item.Output
		case item.Status == "failed" && sandboxDenial.MatchString(item.Output):
			t.blocked = "a command was denied: " + sandboxDenial.FindString(item.Output)
		default:
			// A command that exits 1 has run: a failing test may be just what the model was looking for.
			t.toolWorked = true
		}
	case "file_change":
		if item.Status == "completed" {
			t.toolWorked = true
		} else {
			t.blocked = "a file_change failed"
		}
	case "mcp_tool_call", "collab_tool_call":
		// A call that merely fails, as for a page that is not there, was not denied.
		if item.Status == "completed" {
			t.toolWorked = true
		} else if item.Status == "declined" || callDenial.MatchString(item.Error.Message) {
			t.blocked = cmp.Or(item.Error.Message, "a call was declined")
		}
	case "web_search":
		t.toolWorked = true
	}
}

func (t *codexTranscript) finish() error {
	if t.completed {
		showAnswer(t.out, t.answer)
	}
	switch {
	case t.lastError != "":
		return failure(t.lastError, soundsUnavailable(t.lastError))
	case !t.completed:
		return errNoResult
	case t.blocked != "" && !t.toolWorked:
		return failure("no tool worked: "+t.blocked, false)
	}
	return nil
}
