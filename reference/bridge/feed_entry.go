package bridge

import (
	"cmp"
	"net/mail"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mmcdole/gofeed"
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
