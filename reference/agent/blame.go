package agent

import (
	"regexp"
	"strings"
)

var (
	// isUnavailableStatus matches an HTTP status that says nothing about the prompt. 404 is an unknown model.
	isUnavailableStatus = regexp.MustCompile(`^(40[1-48]|429|5\d\d)$`).MatchString
	statusInText        = regexp.MustCompile(`(?i)(?:API Error|\bstatus)[": ]+(\d{3})\b`)

	// promptWords blame the prompt even where they come wrapped in a lost connection or a server's error.
	promptWords = anyOf(
		`exceeds? the context window|context.length.exceeded|maximum context length|ran out of room`,
		`(prompt|input) is too long|input exceeds the maximum|max_output_tokens`,
		`invalid.prompt|content.filter|(prompt|content|request) was flagged`,
	)
	// accountWords blame the account or its choice of model, for which the APIs also answer 400.
	accountWords = anyOf(
		`usage.limit|spend(ing)?.(cap|limit)|billing.hard.limit|credit balance|out of (credits|extra usage)`,
		`insufficient.quota|exceeded your current quota|api.key.(is )?(not valid|invalid|expired)`,
		`(organization|account|workspace) (has been|is|was) (disabled|deactivated|suspended)|disabled organization`,
		`organization must be verified|accept (the|them in) .{0,40}(terms|claude\.ai)`,
		`\bmodel( \S+)? (is not supported|is not available|does not exist|was not found|has been (deprecated|retired))`,
		`model.not.(found|supported)|(unsupported|unknown|invalid) model|model identifier is invalid`,
		`model requires a newer version`,
	)
	// outageWords count only where there is no status.
	outageWords = anyOf(
		`rate.limit|hit your .{0,20}limit|limit reached|too many requests|quota|upgrade to plus`,
		`api.key|/login|not logged in|(log|sign) ?in again|unauthorized|authenticat|(access|refresh|oauth) token`,
		`overloaded|at capacity|high demand|service unavailable|internal server error`,
		`connection (error|failed|refused|reset|closed)|unable to connect|error sending request`,
		`stream disconnected|error while reading the server response|request timed out`,
	)
)

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// soundsUnavailable reads an error's text where the program gives no code. It must never be given the model's answer,
// which an event can dictate.
func soundsUnavailable(reason string) bool {
	var status string
	if found := statusInText.FindStringSubmatch(reason); found != nil {
		status = found[1]
	}
	return isUnavailable(status, reason)
}

// isUnavailable judges an error of a model's API by its text and its HTTP status, which may be empty.
func isUnavailable(status, reason string) bool {
	switch {
	case promptWords.MatchString(reason):
		return false
	case accountWords.MatchString(reason):
		return true
	case status != "":
		return isUnavailableStatus(status)
	}
	return outageWords.MatchString(reason)
}
