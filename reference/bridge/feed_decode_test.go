package bridge

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func atomFeed(entries ...string) string {
	return `<feed xmlns="http://www.w3.org/2005/Atom"><entry>` + strings.Join(entries, "</entry><entry>") +
		`</entry></feed>`
}

func TestAnOddEntryIsReadAndCostsNoOther(t *testing.T) {
	t.Parallel()
	const item, atomEntry = "<guid>urn:1</guid>", "<id>urn:1</id>"
	dated := func(date string) string { return rss("<pubDate>"+date+"</pubDate>", item) }
	at := func(hour int) entryData { return entryData{Published: time.Date(2026, 7, 7, hour, 0, 0, 0, time.UTC)} }
	plain := rss("<title>A</title>", item)
	for _, c := range []struct {
		body string
		want entryData
	}{
		{atomFeed(`<link href="https://a.example/5%-off"/>`, atomEntry), entryData{URL: "https://a.example/5%-off"}},
		{atomFeed(`<link href=" https://a.example/"/>`, atomEntry), entryData{URL: "https://a.example/"}},
		{strings.Replace(plain, "<item>", `<item uri="at://did:plc:x/1">`, 1), entryData{Title: "A"}},
		{rss("<title>A</title><encoded>text</encoded>", item), entryData{Title: "A"}},
		{rss("<title>Q&A caf&eacute;</title>", item), entryData{Title: "Q&A café"}},
		{rss("<link>urn:a?b=1&copy=2&reg=3;</link>", item), entryData{URL: "urn:a?b=1&copy=2&reg=3;"}},
		{"<!DOCTYPE rss [" + strings.Repeat(`<!ENTITY a "b">`, 500) + "]>" + plain, entryData{Title: "A"}},
		{dated("Tue, 07 Jul 2026 10:00:00 CEST"), at(8)},
		{dated("Tue, 07 Jul 2026 10:00:00 EDT"), at(14)},
		{dated("Tue, 7 Jul 26 10:00 PDT"), at(17)},
	} {
		entries, err := parseFeed([]byte(c.body), "", feedBase)
		g := NewWithT(t)
		g.Expect(entries, err).To(HaveLen(2), c.body)
		g.Expect(entries[1].entryData).To(Equal(c.want))
	}
}

func TestFeedsThatWouldCostTooMuchAreRefused(t *testing.T) {
	t.Parallel()
	many := strings.Repeat
	const over = maxFeedEntries + 1
	longBase := `<feed xml:base="https://a.example/` + many("a", 1<<20) + `"><entry>`
	for name, c := range map[string]struct{ body, cause string }{
		"RSS":        {"<rss><channel>" + many("<item/>", over) + "</channel></rss>", "50000 entries"},
		"RSS 1.0":    {"<RDF>" + many("<item/>", over) + "</RDF>", "50000 entries"},
		"Atom":       {"<feed>" + many("<entry/>", over) + "</feed>", "50000 entries"},
		"JSON":       {`{"items":[` + many("{},", over) + "{}]}", "50000 entries"},
		"markup":     {rss(many("<x:a"+many(" b", 99)+"/>", maxFeedMarkup/100)), "more markup"},
		"keywords":   {rss("<x:keywords>" + many(",", maxFeedMarkup) + "</x:keywords>"), "more markup"},
		"one tag":    {rss(`<a b="` + many("c", maxTagBytes+8192) + `"/>`), "a tag larger"},
		"xml:base":   {longBase + many(`<link href="a"/>`, 200) + "</entry></feed>", "more markup"},
		"HTML":       {longBase + "<content>" + many("&lt;a>", 400) + "</content></entry></feed>", "more markup"},
		"split text": {rss("<x:a>" + many("a", 1<<20) + many("<b/>a", 5000) + "</x:a>"), "more markup"},
	} {
		_, err := parseFeed([]byte(c.body), "", feedBase)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.cause)), name)
	}
}

func TestAFeedAtTheLimitOfEntriesIsRead(t *testing.T) {
	t.Parallel()
	body := "<rss><channel>" + strings.Repeat("<item/>\n", maxFeedEntries) + "</channel></rss>"
	entries, err := parseFeed([]byte(body), "", feedBase)
	NewWithT(t).Expect(len(entries), err).To(Equal(maxFeedEntries))
}
