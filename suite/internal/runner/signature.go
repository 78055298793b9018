package runner

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/redact"
)

const maxSignatureLength = 300

var (
	// chosenByHub finds the ids and positions in an answer.
	chosenByHub = regexp.MustCompile(`"(?:id|seq|cursor|wake|oldest)"\s*:\s*("(?:[^"\\]|\\.)+")`)
	// varying matches what differs from run to run: an id in a path, a query, a name of the run's, a URL, a random text.
	varying = regexp.MustCompile(`(/subscriptions/|/keys/)[^/\s]+|(\?)\w+=\S+|[\w./-]*` + check.UniquePattern +
		`[\w.-]*|https?://[^\s"]+|\b[A-Z2-7]{20,}\b`)
	// A number goes with its unit, since a duration may have another in the next run.
	number = regexp.MustCompile(`(?:^(?:expected|actual): +[1-5]\d\d(?: [a-z_]+)?$)|-?\d[\d.:TZ+-]*(?:(?:[nµm]?s|m|h)\b)?`)
	series = regexp.MustCompile(`…(?:[ ,]*…)+`)
)

// A signature says which failure this is, and leaves out what would differ in another run. A baseline compares it.
// It is put into words only at the end of a run, when all secrets are known.
type signature struct {
	// Either fixed is the whole of it, or it is made from a message.
	fixed, message string
	ofHub          []string
}

func signatureOf(message string, exchanges []*check.Exchange) signature {
	message, _, _ = strings.Cut(message, "\nits output ends:")
	return signature{message: message, ofHub: wordsOfHub(message, exchanges)}
}

func (s signature) text(secrets *redact.Set) string {
	if s.fixed != "" {
		return secrets.Text(s.fixed)
	}
	message := secrets.Text(s.message)
	for _, word := range s.ofHub {
		message = strings.ReplaceAll(message, word, "…")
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
	text := []rune(strings.Join(lines, "; "))
	if len(text) > maxSignatureLength { // the end says what happened
		text = append(text[:maxSignatureLength/2], text[len(text)-maxSignatureLength/2:]...)
	}
	return textsafe.Line(string(text))
}

// wordsOfHub returns the ids and positions in a message that the hub has chosen, the longest first.
// A short one could be part of any word, and is usually a number.
func wordsOfHub(message string, exchanges []*check.Exchange) (found []string) {
	const shortest = 5
	for _, e := range exchanges {
		for _, match := range chosenByHub.FindAllSubmatch(e.ResponseBody, -1) {
			word := client.Decode[string](match[1])
			quoted := strconv.Quote(word)
			for _, form := range []string{word, quoted[1 : len(quoted)-1], strings.Trim(string(match[1]), `"`)} {
				if len(form) >= shortest && strings.Contains(message, form) && !slices.Contains(found, form) {
					found = append(found, form)
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	return found
}
