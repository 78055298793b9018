package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"mime"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/mmcdole/gofeed"
	"github.com/mmcdole/gofeed/atom"
	jsonfeed "github.com/mmcdole/gofeed/json"
	rssfeed "github.com/mmcdole/gofeed/rss"
	"github.com/tidwall/gjson"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A decodedFeed is what gofeed reads, and the ids that it drops or rewrites.
type decodedFeed struct {
	*gofeed.Feed
	writtenIDs []string
}

// writtenID returns the rdf:about or the Atom id of the item at an index, as the feed has it.
func (f decodedFeed) writtenID(index int) string {
	if len(f.writtenIDs) != len(f.Items) { // gofeed took other elements for the items
		return ""
	}
	return strings.TrimSpace(f.writtenIDs[index])
}

var (
	xmlDeclaration   = regexp.MustCompile(`^<\?xml\s[^>]*>`)
	declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s[^>]*encoding\s*=\s*["']([^"']+)`)
)

// decodeFeed makes clean UTF-8 of the body, holds it to the limits, and then lets gofeed parse.
func decodeFeed(body []byte, contentType string) (decodedFeed, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(declaredIn(body, contentType).NewDecoder()), body)
	if err != nil {
		return decodedFeed{}, err
	}
	text := strings.TrimSpace(string(decoded))
	if text == "" {
		return decodedFeed{}, errors.New("the answer is empty")
	} else if text[0] == '{' {
		feed, err := decodeJSONFeed(text)
		return decodedFeed{Feed: feed}, err
	}
	// The declaration is blanked, not cut, so that an error names the right line.
	text = xmlDeclaration.ReplaceAllStringFunc(text, lineBreaksOf)
	text = escapeCDATA(strings.Map(dropControl, text))
	outline, err := outlineXML(text)
	if err != nil {
		return decodedFeed{}, err
	}
	feed, err := decodeXMLFeed(text, outline.root)
	return decodedFeed{feed, outline.ids}, err
}

// decodeXMLFeed chooses the parser itself, because gofeed looks for the root only in the first 4 KiB.
func decodeXMLFeed(text, root string) (*gofeed.Feed, error) {
	switch root {
	case "rss", "rdf":
		feed, err := new(rssfeed.Parser).Parse(strings.NewReader(text))
		if err != nil {
			return nil, err
		}
		return (&gofeed.DefaultRSSTranslator{DisableContentImageScan: true}).Translate(feed)
	case "feed":
		feed, err := new(atom.Parser).Parse(strings.NewReader(text))
		if err != nil {
			return nil, err
		}
		return new(gofeed.DefaultAtomTranslator).Translate(feed)
	}
	return nil, errors.New("the answer is not RSS, Atom or JSON Feed; is the URL that of a web page?")
}

// declaredIn returns the encoding that Content-Type or else the XML declaration names.
// Servers and templates say UTF-8 by default, so that label counts only where it is true.
func declaredIn(body []byte, contentType string) encoding.Encoding {
	_, parameters, _ := mime.ParseMediaType(contentType)
	labels := []string{parameters["charset"]}
	if declared := declaredEncoding.FindSubmatch(body); declared != nil {
		labels = append(labels, string(declared[1]))
	}
	var named encoding.Encoding
	for _, label := range labels {
		found, name := charset.Lookup(label)
		if name == "utf-8" && utf8.Valid(body) {
			return found
		}
		if named == nil && !strings.HasPrefix(name, "utf-") { // UTF-16 is declared by its mark
			named = found
		}
	}
	return cmp.Or(named, unicode.UTF8)
}

// dropControl removes the characters that XML forbids and that pasted text brings along.
func dropControl(r rune) rune {
	if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xfffe || r == 0xffff {
		return -1
	}
	return r
}

func lineBreaksOf(s string) string { return strings.Repeat("\n", strings.Count(s, "\n")) }

var commentOrCDATA = regexp.MustCompile(`(?s)<!--.*?-->|<!\[CDATA\[.*?\]\]>`)

// escapeCDATA rewrites CDATA as plain text and drops comments:
// gofeed makes the spaces in the one, and all of the other, a part of an id.
func escapeCDATA(text string) string {
	return commentOrCDATA.ReplaceAllStringFunc(text, func(s string) string {
		if content, ok := strings.CutPrefix(s, "<![CDATA["); ok {
			return html.EscapeString(strings.TrimSuffix(content, "]]>"))
		}
		return lineBreaksOf(s)
	})
}

// decodeJSONFeed takes only the members that it needs, and as text: JSON Feed says that an id may be a number,
// and gofeed would refuse the whole feed for that. It would also take any JSON object for an empty feed.
func decodeJSONFeed(text string) (*gofeed.Feed, error) {
	if err := json.Unmarshal([]byte(text), &struct{}{}); err != nil {
		return nil, fmt.Errorf("the answer is no well-formed JSON Feed: %w", err)
	}
	items := gjson.Get(text, "items")
	if !items.IsArray() {
		return nil, errors.New(`the answer is JSON but no JSON Feed: it has no "items" array`)
	}
	feed := &jsonfeed.Feed{Title: gjson.Get(text, "title").String()}
	for _, item := range items.ForEach {
		if !item.IsObject() {
			continue
		}
		if len(feed.Items) == maxFeedEntries {
			return nil, errTooManyEntries
		}
		member := func(path string) string {
			value := item.Get(path)
			if value.Type == gjson.Number {
				return value.Raw
			}
			return value.Str
		}
		feed.Items = append(feed.Items, &jsonfeed.Item{
			ID: member("id"), URL: cmp.Or(member("url"), member("external_url")), Title: member("title"),
			Summary:       cmp.Or(member("summary"), member("content_text"), member("content_html")),
			DatePublished: member("date_published"), DateModified: member("date_modified"),
			Authors: []*jsonfeed.Author{{Name: cmp.Or(member("authors.0.name"), member("author.name"))}},
		})
	}
	return (&gofeed.DefaultJSONTranslator{}).Translate(feed)
}
