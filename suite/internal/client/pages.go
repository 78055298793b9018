package client

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// OutsideError says that the link to the next page is no URL under the hub's base URL.
type OutsideError struct{ Link string }

func (e *OutsideError) Error() string { return "a Link outside the base URL: " + e.Link }

// LoopError says that the link to the next page leads to one that was already read.
type LoopError struct{ Target string }

func (e *LoopError) Error() string { return "a Link back to " + e.Target }

// MaxEmptyPages is how many pages in a row may bring nothing before the suite takes them to have no end.
const MaxEmptyPages = 2000

// FewEmptyPages is how many a check reads while others run beside it, since it keeps them all.
const FewEmptyPages = 300

// ErrEndless says that there were more.
var ErrEndless = fmt.Errorf("%d pages in a row with nothing on them, and still more to come", MaxEmptyPages)

// WalkPages calls get for a list and for each further page. An *OutsideError or a *LoopError is about the last one.
func (c *Client) WalkPages(target string, get func(target string) *check.Exchange) (err error) {
	asked := map[string]bool{}
	for empty := 0; target != ""; {
		if asked[target] {
			return &LoopError{target}
		}
		if empty == MaxEmptyPages {
			return ErrEndless
		}
		asked[target] = true
		page := get(target)
		empty++
		if hasItem.Match(page.ResponseBody) {
			empty = 0
		}
		target, err = c.NextPage(page)
	}
	return err
}

var hasItem = regexp.MustCompile(`\[\s*\{`)

// NextPage returns the target of the page after this one, or "" after the last and with an *OutsideError.
// Whatever host a link names, the target is for the hub under test, so a token goes nowhere else.
func (c *Client) NextPage(page *check.Exchange) (string, error) {
	link, found := nextLink(page.ResponseHeader.Values("Link"))
	if !found {
		return "", nil
	}
	// Both parse, since the page was just requested.
	base, _ := url.Parse(c.Hub.URL)
	current, _ := url.Parse(page.URL)
	next, err := current.Parse(link)
	if err != nil || !strings.HasPrefix(next.EscapedPath(), base.EscapedPath()+"/") {
		return "", &OutsideError{link}
	}
	return strings.TrimPrefix(next.RequestURI(), base.EscapedPath()), nil
}

// The grammar of RFC 8288, as lenient as its appendix B. A parameter's value is quoted, or bare, or absent.
const parameterSyntax = `\s*;\s*([^\s=;,]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?`

var (
	linkValue     = regexp.MustCompile(`<([^>]*)>((?:` + parameterSyntax + `)*)`)
	linkParameter = regexp.MustCompile(parameterSyntax)
	quotedPair    = regexp.MustCompile(`\\(.)`)
)

// nextLink finds the first link with the relation next. One with an anchor is about another resource.
func nextLink(headers []string) (target string, found bool) {
	for _, header := range headers {
		for _, link := range linkValue.FindAllStringSubmatch(header, -1) {
			relations := strings.Fields(strings.ToLower(parameter(link[2], "rel")))
			if slices.Contains(relations, "next") && parameter(link[2], "anchor") == "" {
				return link[1], true
			}
		}
	}
	return "", false
}

// parameter returns the value of the first of a link's parameters that has this name.
func parameter(parameters, name string) string {
	for _, match := range linkParameter.FindAllStringSubmatch(parameters, -1) {
		if strings.EqualFold(match[1], name) {
			quoted, bare := match[2], match[3]
			return quotedPair.ReplaceAllString(quoted, "$1") + bare
		}
	}
	return ""
}
