package bridge

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"mime"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mmcdole/gofeed"
	jsonfeed "github.com/mmcdole/gofeed/json"
	"github.com/tidwall/gjson"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// entryData is the data of an entry's event.
type entryData struct {
	Feed      string    `json:"feed,omitempty"`
	ID        string    `json:"id,omitempty"`
	Title     string    `json:"title,omitempty"`
	URL       string    `json:"url,omitempty"`
	Author    string    `json:"author,omitempty"`
	Published time.Time `json:"published,omitzero"`
	Summary   string    `json:"summary,omitempty"`
}

type entry struct {
	entryData
	identity string
	aliases  []string // by which an entry with no id is known again after an edit
}

// parseFeed returns a feed's entries, oldest first.
func parseFeed(body []byte, contentType string, base *url.URL) ([]entry, error) {
	feed, err := decodeFeed(body, contentType)
	if err != nil {
		return nil, err
	}
	var entries, dated []entry
	for _, item := range slices.Backward(feed.Items) { // feeds list the newest first
		e := newEntry(feed, item, base)
		if entries = append(entries, e); !e.Published.IsZero() {
			dated = append(dated, e)
		}
	}
	// Entries with no date keep their places.
	slices.SortStableFunc(dated, func(a, b entry) int { return a.Published.Compare(b.Published) })
	for i, e := range entries {
		if !e.Published.IsZero() {
			entries[i], dated = dated[0], dated[1:]
		}
	}
	return entries, nil
}

func newEntry(feed *gofeed.Feed, item *gofeed.Item, base *url.URL) entry {
	guid, link := strings.TrimSpace(item.GUID), strings.TrimSpace(item.Link)
	text := cmp.Or(item.Description, item.Content)
	if link == "" && len(item.Enclosures) > 0 {
		link = item.Enclosures[0].URL
	}
	if link == "" && (strings.HasPrefix(guid, "https://") || strings.HasPrefix(guid, "http://")) {
		link = guid
	}
	e := entry{entryData: entryData{
		Feed: excerpt(feed.Title), ID: wholeURL(guid), Title: excerpt(item.Title), URL: wholeURL(absolute(base, link)),
		Published: published(item), Summary: excerpt(text),
	}}
	if len(item.Authors) > 0 {
		e.Author = excerpt(cmp.Or(item.Authors[0].Name, item.Authors[0].Email))
	}
	if guid != "" {
		e.identity = digest("id", guid)
		return e
	}
	date := e.Published.Format(time.RFC3339)
	if e.Title != "" && !e.Published.IsZero() {
		text = "" // enough to tell it apart, so an edit of the text makes no new entry
	}
	e.identity = digest("content", link, e.Title, date, strings.Join(strings.Fields(text), " "))
	if link != "" {
		e.aliases = []string{digest("title", link, e.Title), digest("date", link, date)}
	}
	return e
}

// absolute resolves a link against the feed's URL, less the parts that may hold a secret.
func absolute(base *url.URL, link string) string {
	reference, err := url.Parse(link)
	if err != nil || link == "" || reference.IsAbs() {
		return link
	}
	return (&url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}).ResolveReference(reference).String()
}

// RSS allows these zone names, and Go reads one that it does not know as UTC.
var americanZones = strings.NewReplacer(
	" EST", " -0500", " EDT", " -0400", " CST", " -0600", " CDT", " -0500",
	" MST", " -0700", " MDT", " -0600", " PST", " -0800", " PDT", " -0700",
)

func published(item *gofeed.Item) time.Time {
	date, err := mail.ParseDate(americanZones.Replace(item.Published))
	if err != nil {
		date = *cmp.Or(item.PublishedParsed, item.UpdatedParsed, &time.Time{})
	}
	if date = date.UTC(); date.Year() < 1 || date.Year() > 9999 { // JSON could not hold it
		return time.Time{}
	}
	return date
}

const maxFeedDepth = 1000

var (
	xmlDeclaration   = regexp.MustCompile(`^<\?xml\s[^>]*>`)
	declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s[^>]*encoding\s*=\s*["']([^"']+)`)
)

// decodeFeed mends what real feeds get wrong or gofeed misreads, and then lets gofeed parse.
func decodeFeed(body []byte, contentType string) (*gofeed.Feed, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(declaredIn(body, contentType).NewDecoder()), body)
	if err != nil {
		return nil, err
	}
	text := strings.TrimSpace(string(decoded))
	if text == "" {
		return nil, errors.New("the answer is empty")
	} else if text[0] == '{' {
		return decodeJSONFeed(text)
	}
	// The declaration is blanked, not cut, so that an error names the right line.
	text = xmlDeclaration.ReplaceAllStringFunc(text, lineBreaksOf)
	text = escapeCDATA(strings.Map(dropControl, text))
	if err := checkXML(text); err != nil {
		return nil, err
	}
	feed, err := gofeed.NewParser().ParseString(text)
	if errors.Is(err, gofeed.ErrFeedTypeNotDetected) {
		return nil, errors.New("the answer is not RSS, Atom or JSON Feed; is the URL that of a web page?")
	}
	return feed, err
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
// gofeed loses text that stands next to the one and keeps the other.
func escapeCDATA(text string) string {
	return commentOrCDATA.ReplaceAllStringFunc(text, func(s string) string {
		if content, ok := strings.CutPrefix(s, "<![CDATA["); ok {
			return html.EscapeString(strings.TrimSuffix(content, "]]>"))
		}
		return lineBreaksOf(s)
	})
}

// checkXML refuses a feed that was cut short, and one so deep that gofeed's recursion would exhaust the stack.
func checkXML(text string) error {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Strict = false
	for depth := 0; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the answer is no well-formed feed: %w", err)
		}
		switch token.(type) {
		case xml.StartElement:
			if depth++; depth > maxFeedDepth {
				return fmt.Errorf("the feed nests deeper than the limit of %d elements", maxFeedDepth)
			}
		case xml.EndElement:
			if depth--; depth == 0 {
				return nil // servers append all sorts of things
			}
		}
	}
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
	for _, item := range items.Array() {
		if !item.IsObject() {
			continue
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
