package report

import (
	_ "embed"
	"fmt"
	"html"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
)

// Each has a contrast of at least 4.5 to 1 with white text.
var badgeColours = map[outcome]string{passed: "#1a7f37", failed: "#cf222e", warned: "#9a6700", skipped: "#0969da", untested: "#6e7781"}

//go:embed page/badge.svg.tmpl
var badgeTemplate string

// Badge returns an SVG image of the overall verdict. It is green only where every tested profile passed, and for
// a hub only where the required ones are among those.
func (r *Report) Badge() ([]byte, error) {
	const padding = 7
	s := r.standing()
	label := "wake " + textsafe.Line(textsafe.Cut(r.Spec.Version, 40))
	left, right := textWidth(label)+2*padding, textWidth(s.Headline)+2*padding
	return fmt.Appendf(nil, badgeTemplate, left+right, left, right, html.EscapeString(label), html.EscapeString(s.Headline), badgeColours[s.Tone],
		padding, textWidth(label), left+padding, textWidth(s.Headline)), nil
}

// textWidth estimates pixels of 11 px Verdana; textLength makes any font fit the estimate.
func textWidth(s string) int {
	tenths := 0
	for _, r := range s {
		switch {
		case strings.ContainsRune("il", r):
			tenths += 30
		case strings.ContainsRune(" .,:frt", r):
			tenths += 42
		case strings.ContainsRune("mw", r):
			tenths += 99
		default:
			tenths += 66
		}
	}
	return (tenths + 5) / 10
}
