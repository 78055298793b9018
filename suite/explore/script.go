package explore

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
)

// Script returns the finding's requests for a POSIX shell with jq, each with the answer that it got as a comment.
// curl is the command that each request begins with. The script reads HUB_URL and WAKE_TOKEN, and holds no token.
//
// The requests of a history are listed by their start, with their times. Run one by one they will not show a race.
func (f *Finding) Script(curl string) string {
	s := f.session
	records := slices.Clone(s.records)
	slices.SortStableFunc(records, func(a, b *record) int { return a.began.Compare(b.began) })
	// uses has, for each variable, the shell variables made of it, with the jq filter that escapes each for its place.
	uses := map[variable]map[string]string{}
	use := func(v variable, suffix, filter string) string {
		if uses[v] == nil {
			uses[v] = map[string]string{}
		}
		uses[v][string(v)+suffix] = filter
		return "${" + string(v) + suffix + "}"
	}
	commands := make([]string, len(records))
	for i, r := range records {
		shown := r.request
		if r.linked {
			shown.target = textsafe.Line(s.secrets.Text(r.target))
		}
		commands[i] = curl + s.curlArguments(shown, use)
	}

	var b strings.Builder
	b.WriteString("RUN=wakespec.explore.$(date +%s).$$\n")
	for i, r := range records {
		b.WriteString("\n")
		if f.Concurrent {
			from, to := r.began.Sub(records[0].began), r.Answered.Sub(records[0].began)
			fmt.Fprintf(&b, "# from %d to %d µs\n", from.Microseconds(), to.Microseconds())
		}
		var captures []string
		for _, v := range slices.Sorted(maps.Keys(r.bound)) {
			for _, name := range slices.Sorted(maps.Keys(uses[v])) {
				const capture = "%s=$(printf %%s \"$answer\" | jq -r '%s%s')\n"
				captures = append(captures, fmt.Sprintf(capture, name, r.bound[v], uses[v][name]))
			}
		}
		switch {
		case len(captures) > 0:
			fmt.Fprintf(&b, "answer=$(%s)\n%s", commands[i], strings.Join(captures, ""))
		case i == len(records)-1:
			b.WriteString(commands[i] + " -i\n")
		default:
			b.WriteString(commands[i] + " -o /dev/null\n")
		}
		b.WriteString(strings.TrimSpace(fmt.Sprintf("# %d %s", r.Status, s.show(string(r.ResponseBody)))) + "\n")
	}
	return b.String()
}

func (s *session) curlArguments(r request, use func(v variable, suffix, filter string) string) string {
	var words strings.Builder
	if r.method != http.MethodGet {
		words.WriteString(" -X " + r.method)
	}
	path, parameters, hasQuery := strings.Cut(r.target, "?")
	target := fill(path, func(v variable) string { return use(v, "", "|@uri") })
	if hasQuery {
		target += "?" + fill(parameters, func(v variable) string { return use(v, "_URI", "|tostring|@uri") })
	}
	words.WriteString(" " + s.shellWord("${HUB_URL}"+target))
	if s.value(r.token) != "" {
		words.WriteString(" -H " + s.shellWord("Authorization: Bearer "+use(r.token, "", "")))
	}
	if r.body != "" {
		body := fill(r.body, func(v variable) string { return use(v, "", "|tostring|@json") })
		words.WriteString(" -H 'Content-Type: application/json' -d " + s.shellWord(body))
	}
	return words.String()
}

var plainInDoubleQuotes = regexp.MustCompile(`^[\w ./?&=:,*%-]*$`)

// shellWord quotes a text so that its placeholders, and nothing else, are expanded.
func (s *session) shellWord(text string) string {
	text = strings.ReplaceAll(text, s.name, "${RUN}")
	if plainInDoubleQuotes.MatchString(placeholder.ReplaceAllString(text, "")) {
		return `"` + text + `"`
	}
	text = strings.ReplaceAll(text, "'", `'\''`)
	return "'" + fill(text, func(v variable) string { return `'"` + v.String() + `"'` }) + "'"
}
