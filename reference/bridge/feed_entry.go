package bridge

import (
	"cmp"
	"net/mail"
	"net/url"
	"regexp"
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

// An entry has marks, which are digests by which the state file knows it again.
type entry struct {
	entryData
	identity   string   // makes the event's id: the mark of the guid if there is one, or else content
	idMark     string   // of the guid or rdf:about, if any
	formerMark string   // of a relative Atom id once it is resolved, which release 0.1.0 did for some entries
	content    string   // the mark that serves where there is no id
	aliases    []string // by which an entry with no id is known again after an edit
	// dateMayBeOfEdit is set where Published may be Atom's updated, which each version of an entry has its own of.
	dateMayBeOfEdit bool
}

// parseFeed returns a feed's entries, oldest first.
func parseFeed(body []byte, contentType string, base *url.URL) ([]entry, error) {
	feed, err := decodeFeed(body, contentType)
	if err != nil {
		return nil, err
	}
	var entries, dated []entry
	title := excerpt(feed.Title)
	for i, item := range slices.Backward(feed.Items) { // feeds list the newest first
		e := newEntry(item, feed.writtenID(i), base)
		e.Feed = title
		e.dateMayBeOfEdit = feed.FeedType == "atom" && item.Published == item.Updated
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

func newEntry(item *gofeed.Item, writtenID string, base *url.URL) entry {
	guid, link := strings.TrimSpace(item.GUID), strings.TrimSpace(item.Link)
	resolved := guid
	if written, err := url.Parse(writtenID); err == nil && guid != "" && writtenID != "" && !written.IsAbs() {
		guid = written.String() // gofeed resolves an Atom id against xml:base, as if it were a link
	}
	text := cmp.Or(item.Description, item.Content)
	if link == "" && len(item.Enclosures) > 0 {
		link = item.Enclosures[0].URL
	}
	if link == "" && (strings.HasPrefix(guid, "https://") || strings.HasPrefix(guid, "http://")) {
		link = guid
	}
	id := cmp.Or(guid, writtenID)
	e := entry{entryData: entryData{
		ID: wholeURL(id), Title: excerpt(item.Title), URL: wholeURL(absolute(base, link)),
		Published: published(item), Summary: excerpt(text),
	}}
	if len(item.Authors) > 0 {
		e.Author = excerpt(cmp.Or(item.Authors[0].Name, item.Authors[0].Email))
	}
	date := dateInMarks(item).Format(time.RFC3339)
	if e.Title != "" && !e.Published.IsZero() {
		text = "" // enough to tell it apart, so an edit of the text makes no new entry
	}
	e.content = digest("content", link, e.Title, date, oneLine(text))
	if link != "" {
		e.aliases = []string{digest("title", link, e.Title), digest("date", link, date)}
	}
	if id != "" {
		e.idMark = digest("id", id)
	}
	if resolved != guid {
		e.formerMark = digest("id", resolved)
	}
	e.identity = e.content // also with an rdf:about, or the ids that release 0.1.0 gave would change
	if guid != "" {
		e.identity = e.idMark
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

// furtherZones are names that gofeed reads as UTC. Those with several meanings, such as IST, are left out.
var furtherZones = map[string]string{
	"JST": "+0900", "KST": "+0900", "HKT": "+0800", "SGT": "+0800", "MSK": "+0300", "SAST": "+0200",
	"AEST": "+1000", "AEDT": "+1100", "ACST": "+0930", "ACDT": "+1030", "AWST": "+0800",
	"NZST": "+1200", "NZDT": "+1300", "AKST": "-0900", "AKDT": "-0800", "HST": "-1000", "BRT": "-0300",
}

func published(item *gofeed.Item) time.Time {
	zoneAt := strings.LastIndexByte(item.Published, ' ') + 1
	if offset, known := furtherZones[item.Published[zoneAt:]]; known {
		if date, err := mail.ParseDate(item.Published[:zoneAt] + offset); err == nil {
			return inUTC(date)
		}
	}
	return parsedDate(item)
}

func parsedDate(item *gofeed.Item) time.Time {
	date := *cmp.Or(item.PublishedParsed, item.UpdatedParsed, &time.Time{})
	if item.PublishedParsed == nil { // RFC 822 has more forms than gofeed knows
		if parsed, err := mail.ParseDate(americanZones.Replace(item.Published)); err == nil {
			date = parsed
		}
	}
	return inUTC(date)
}

func inUTC(date time.Time) time.Time {
	if date = date.UTC(); date.Year() < 1 || date.Year() > 9999 { // JSON could not hold it
		return time.Time{}
	}
	return date
}

var europeanZone = regexp.MustCompile(` (WEST|BST|CES?T|EES?T)$`)

// dateInMarks reads zone names as wrongly as release 0.1.0 did, so that the marks which it stored still match.
func dateInMarks(item *gofeed.Item) time.Time {
	if europeanZone.MatchString(item.Published) {
		if date, err := mail.ParseDate(item.Published); err == nil {
			return date.UTC()
		}
	}
	return parsedDate(item)
}
