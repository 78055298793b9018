package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Claude runs Claude Code with no tool and no MCP server. Arguments widen that.
// A run fails if its result is an error, or if it was denied a tool and no other worked.
func (p Programs) Claude(arguments ...string) (Handler, error) {
	format, arguments := cutOutputFormat(arguments)
	if !slices.Contains([]string{"text", "json", "stream-json"}, format) {
		return nil, fmt.Errorf("--output-format must be text, json or stream-json, not %q", format)
	}
	verbose := hasFlag(arguments, "--verbose")
	// --allowedTools would only approve, and --tools leaves MCP servers alone. The prompt goes on standard input,
	// where no flag that takes a list can swallow it. Only the stream, which needs --verbose, shows which tools worked.
	arguments = withDefaults(arguments,
		option{[]string{"--tools", ""}, []string{"--tools"}},
		option{
			[]string{"--permission-mode", "dontAsk"},
			[]string{"--permission-mode", "--dangerously-skip-permissions"},
		},
		option{words: []string{"--strict-mcp-config"}},
		option{words: []string{"--print"}},
		option{words: []string{"--output-format", "stream-json"}},
		option{[]string{"--verbose"}, []string{"--verbose"}},
	)
	return p.model(model{
		program: "claude", product: "Claude Code", arguments: arguments, raw: format == "stream-json",
		follow: func(out io.Writer) transcript {
			return &claudeTranscript{out: out, asJSON: format == "json", verbose: verbose}
		},
	})
}

// cutOutputFormat takes the user's --output-format out of the arguments.
func cutOutputFormat(arguments []string) (format string, rest []string) {
	format = "text"
	for i := 0; i < len(arguments); i++ {
		flag, value, attached := strings.Cut(arguments[i], "=")
		if flag != "--output-format" {
			rest = append(rest, arguments[i])
			continue
		}
		if !attached && i+1 < len(arguments) {
			i++
			value = arguments[i]
		}
		format = value
	}
	return format, rest
}

// claudeLine is a line of `claude --output-format stream-json`.
type claudeLine struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	// Error is the kind of an API error, on a line of the assistant.
	Error   string `json:"error"`
	Message struct {
		Content []claudeBlock `json:"content"`
	} `json:"message"`
}

type claudeBlock struct {
	Type    string `json:"type"`
	IsError bool   `json:"is_error"`
}

type claudeResult struct {
	Subtype          string          `json:"subtype"`
	IsError          bool            `json:"is_error"`
	Text             string          `json:"result"`
	StructuredOutput json.RawMessage `json:"structured_output"`
	Errors           []string        `json:"errors"`
	APIErrorStatus   int             `json:"api_error_status"`
	Cost             json.RawMessage `json:"total_cost_usd"` // raw, so that an odd one fails no run
	Denials          []struct {
		Tool string `json:"tool_name"`
	} `json:"permission_denials"`
}

var claudeUnavailableKinds = []string{
	"authentication_failed", "oauth_org_not_allowed", "billing_error", "rate_limit", "server_error", "model_not_found",
}

type claudeTranscript struct {
	out             io.Writer
	asJSON, verbose bool

	listOpen   bool
	toolWorked bool
	retrying   bool
	errorKind  string
	result     *claudeResult
	resultLine string
}

func (t *claudeTranscript) read(text []byte) {
	if t.asJSON && t.verbose {
		t.showInList(text)
	}
	var line claudeLine
	_ = json.Unmarshal(text, &line) // other kinds of line give these members other shapes
	switch line.Type {
	case "system":
		t.retrying = t.retrying || line.Subtype == "api_retry"
	case "assistant":
		t.retrying, t.errorKind = false, line.Error
	case "user":
		worked := slices.Contains(line.Message.Content, claudeBlock{Type: "tool_result"})
		t.toolWorked = t.toolWorked || worked
	case "result":
		t.result, t.resultLine = new(claudeResult), string(text)
		if json.Unmarshal(text, t.result) != nil {
			t.result = nil
		}
	}
}

// showInList prints what json with --verbose does: one array of every line.
func (t *claudeTranscript) showInList(line []byte) {
	separator := "["
	if t.listOpen {
		separator = ","
	}
	t.listOpen = true
	fmt.Fprintf(t.out, "%s%s", separator, line)
}

func (t *claudeTranscript) finish() error {
	switch {
	case t.listOpen:
		showAnswer(t.out, "]")
	case t.asJSON:
		showAnswer(t.out, t.resultLine)
	case t.result != nil:
		showAnswer(t.out, cmp.Or(t.result.Text, string(t.result.StructuredOutput)))
	}
	result := t.result
	switch {
	case result == nil && t.retrying:
		return failure("its API did not answer", true)
	case result == nil:
		return errNoResult
	case result.IsError || strings.HasPrefix(result.Subtype, "error"):
		reason := cmp.Or(strings.Join(result.Errors, "; "), result.Text, result.Subtype, "an error")
		return failure(reason, t.unavailable(reason))
	case len(result.Denials) > 0 && !t.toolWorked:
		denied := result.Denials[0].Tool
		return failure("it was denied "+denied+", and no tool worked; see --allowedTools", false)
	}
	return nil
}

func (t *claudeTranscript) costUSD() (usd float64, known bool) {
	if t.result == nil {
		return 0, false
	}
	usd, err := strconv.ParseFloat(string(t.result.Cost), 64)
	return usd, err == nil
}

// unavailable trusts the kind of an error before its status and text.
func (t *claudeTranscript) unavailable(reason string) bool {
	switch {
	case strings.HasPrefix(t.result.Subtype, "error_max_"): // the run's own limit on turns or money
		return false
	case slices.Contains(claudeUnavailableKinds, t.errorKind):
		return true
	case t.result.APIErrorStatus != 0:
		return isUnavailable(strconv.Itoa(t.result.APIErrorStatus), reason)
	}
	return soundsUnavailable(reason)
}
