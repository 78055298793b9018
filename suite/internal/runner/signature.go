package runner

import (
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
)

const maxSignatureLength = 300

var (
	// chosenByHub finds the ids and positions in an answer.
	chosenByHub = regexp.MustCompile(`"(?:id|seq|cursor|wake|oldest)"\s*:\s*"([^"]+)"`)
	// varying matches what differs from run to run: an id in a path, a query, a name of the run's, a URL, a random text.
	varying = regexp.MustCompile(`(/subscriptions/|/keys/)[^/\s]+|(\?)\w+=\S+|[\w./-]*` + check.UniquePattern +
		`[\w.-]*|https?://[^\s"]+|\b[A-Z2-7]{20,}\b`)
	// A number goes with its unit, since a duration may have another in the next run.
	number = regexp.MustCompile(`(?:^(?:expected|actual): +[1-5]\d\d(?: [a-z_]+)?$)|\d[\d.:TZ+-]*(?:(?:[nµm]?s|m|h)\b)?`)
	series = regexp.MustCompile(`…(?:[ ,]*…)+`)
)

// signatureOf says in one line which failure this is, and leaves out what would differ in another run.
// A baseline compares it.
func signatureOf(c check.Check, message string, exchanges []*check.Exchange) string {
	if c.Quiet {
		return "it loses a race" // and chance decides which
	}
	message, _, _ = strings.Cut(message, "\nits output ends:")
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" \n\"[],;", r) })
	for _, word := range wordsOfHub(words, exchanges) {
		message = regexp.MustCompile(`(^|[\s"\[])`+regexp.QuoteMeta(word)).ReplaceAllString(message, "${1}…")
	}
	var lines []string
	for line := range strings.Lines(varying.ReplaceAllString(message, "$1$2…")) {
		line = number.ReplaceAllStringFunc(strings.TrimSpace(line), func(match string) string {
			if match[0] > '9' { // a status
				return match
			}
			return "…"
		})
		lines = append(lines, series.ReplaceAllString(strings.Join(strings.Fields(line), " "), "…"))
	}
	signature := []rune(strings.Join(lines, "; "))
	if len(signature) > maxSignatureLength { // the end says what happened
		signature = append(signature[:maxSignatureLength/2], signature[len(signature)-maxSignatureLength/2:]...)
	}
	return textsafe.Line(string(signature))
}

// wordsOfHub returns those of the words that the hub gave as an id or a position, unless they are plain numbers.
func wordsOfHub(words []string, exchanges []*check.Exchange) (found []string) {
	given := map[string]bool{}
	for _, e := range exchanges {
		for _, match := range chosenByHub.FindAllSubmatch(e.ResponseBody, -1) {
			given[string(match[1])] = true
		}
	}
	for _, word := range words {
		if given[word] && strings.Trim(word, "0123456789") != "" {
			found = append(found, word)
		}
	}
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	return found
}
