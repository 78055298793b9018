package bridge

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

var (
	feedBase    = &url.URL{Scheme: "https", Host: "news.example", Path: "/feed", User: url.UserPassword("me", "secret"), RawQuery: "key=secret"}
	feedSamples = []string{"news.rss.xml", "news.atom.xml", "news.json"}
)

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	NewWithT(t).Expect(err).To(Succeed())
	return string(data)
}

func rss(items ...string) string {
	return `<rss version="2.0"><channel><item>` + strings.Join(items, "</item><item>") + `</item></channel></rss>`
}

func TestFeedsReadAlikeHoweverTheyAreSaved(t *testing.T) {
	t.Parallel()
	want := []entryData{
		{Feed: "Café news", ID: "1", Title: "We are open", URL: "https://news.example/1", Published: time.Date(2026, 3, 3, 9, 0, 0, 0, time.UTC)},
		{Feed: "Café news", ID: "2", Title: "Crème brûlée & more", URL: "https://news.example/2?a=1&b=2", Published: time.Date(2026, 3, 3, 10, 0, 0, 0, time.UTC), Summary: "It costs 5 €"},
	}
	in := func(e encoding.Encoding, label string) func(string) string {
		return func(s string) string {
			s, _ = e.NewEncoder().String(strings.Replace(s, "UTF-8", label, 1))
			return s
		}
	}
	xmlOnly := func(from, to string) func(string) string {
		return func(s string) string {
			if s[0] == '<' {
				return strings.ReplaceAll(s, from, to)
			}
			return s
		}
	}
	for name, change := range map[string]func(string) string{
		"clean":                func(s string) string { return s },
		"byte order mark":      in(unicode.UTF8BOM, "UTF-8"),
		"UTF-16":               in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16"),
		"ISO-8859-15":          in(charmap.ISO8859_15, "ISO-8859-15"),
		"UTF-16, big-endian":   in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-16"),
		"CRLF and blank lines": func(s string) string { return "\r\n " + strings.ReplaceAll(s, "\n", "\r\n") },
		"text beside CDATA":    xmlOnly("brûlée &amp; more", "<![CDATA[brûlée &]]> more"),
		"a comment in text":    xmlOnly("We are", "We <!-- <![CDATA[ -->are"),
		"a control character":  xmlOnly("open", "op\x0ben"),
		"an HTML entity":       xmlOnly("è", "&egrave;"),
		"a trailer":            xmlOnly("</rss>", "</rss><br><b>Warning"),
	} {
		for _, file := range feedSamples {
			if name == "ISO-8859-15" && file == "news.json" {
				continue // JSON cannot declare an encoding
			}
			t.Run(name+"/"+file, func(t *testing.T) {
				g := NewWithT(t)
				entries, err := parseFeed([]byte(change(sample(t, file))), "text/xml", feedBase)
				g.Expect(err).To(Succeed())
				g.Expect(entries).To(HaveLen(2))
				g.Expect([]entryData{entries[0].entryData, entries[1].entryData}).To(Equal(want))
			})
		}
	}
}

func TestAFeedIsReadInTheEncodingThatItDeclares(t *testing.T) {
	t.Parallel()
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for _, c := range []struct {
		saved                      encoding.Encoding
		header, declaration, title string
	}{
		{unicode.UTF8, "", "", "Crème 日本"},
		{charmap.Windows1252, "", "ISO-8859-1", "“Crème” for 5 €"},
		{charmap.Windows1251, "", "windows-1251", "Новости"},
		{japanese.ShiftJIS, "", "Shift_JIS", "日本語"},
		{japanese.ISO2022JP, "", "ISO-2022-JP", "日本語"},
		{charmap.KOI8R, "koi8-r", "", "Новости"},
		{charmap.KOI8R, "koi8-r", "windows-1251", "Новости"},
		{charmap.KOI8R, "koi8-r", "UTF-8", "Новости"},
		{charmap.KOI8R, "utf-8", "koi8-r", "Новости"},
		{charmap.KOI8R, "unheard-of", "koi8-r", "Новости"},
		{unicode.UTF8, "iso-8859-1", "UTF-8", "Новости"},
		{unicode.UTF8, "utf-8", "koi8-r", "Новости"},
		{unicode.UTF8, "", "UTF-16", "Новости"},
		{unicode.UTF8BOM, "iso-8859-1", "koi8-r", "Новости"},
		{utf16, "iso-8859-1", "UTF-8", "Новости"},
	} {
		// The title comes late, where a reader that looks only at the start would miss it.
		text, contentType := rss(strings.Repeat(" ", 2000)+"<title>"+c.title+"</title>"), "text/xml"
		if c.declaration != "" {
			text = `<?xml version="1.0" encoding="` + c.declaration + `"?>` + text
		}
		if c.header != "" {
			contentType += "; charset=" + c.header
		}
		g := NewWithT(t)
		body, err := c.saved.NewEncoder().Bytes([]byte(text))
		g.Expect(err).To(Succeed())
		g.Expect(parseFeed(body, contentType, feedBase)).To(HaveExactElements(HaveField("Title", c.title)), "%+v", c)
	}
}

func TestBytesThatAreNotInTheDeclaredEncodingLoseNoEntry(t *testing.T) {
	t.Parallel()
	entries, err := parseFeed([]byte(rss("<title>Caf\xe9</title>")), "text/xml; charset=utf-8", feedBase)
	NewWithT(t).Expect(entries, err).To(HaveExactElements(HaveField("Title", "Caf\ufffd")))
}

func TestBrokenFeedsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	whole := sample(t, "news.rss.xml")
	for body, cause := range map[string]string{
		"":                                 "empty",
		"<html><body>Log in</body></html>": "web page",
		whole[:strings.LastIndex(whole, "<item>")]: "line 13: unexpected EOF",
		`{"error": "try later"}`:                   `no "items"`,
		`{"items": [`:                              "no well-formed JSON Feed",
		`{"items":` + strings.Repeat("[", 20_000):  "max depth",
		rss(strings.Repeat("<a:b>", 2000)):         "nests deeper",
	} {
		_, err := parseFeed([]byte(body), "", feedBase)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)), "%.60s", body)
	}
}

func TestWhichEntriesAreNew(t *testing.T) {
	t.Parallel()
	const (
		link    = "<link>https://news.example/a</link>"
		monday  = "<pubDate>Mon, 02 Mar 2026 09:00:00 GMT</pubDate>"
		tuesday = "<pubDate>Tue, 03 Mar 2026 09:00:00 GMT</pubDate>"
		a, b    = "<title>A</title>", "<title>B</title>"
	)
	for name, c := range map[string]struct {
		before, after string
		fresh         []string
	}{
		"an id outlasts any edit":            {rss("<guid>1</guid>" + a + monday), rss("<guid>1</guid>" + b + tuesday), nil},
		"an id that is listed twice":         {rss(a), rss("<guid>1</guid>"+b, "<guid>1</guid>"+b), []string{"B"}},
		"no id, title edited":                {rss(link + a + monday), rss(link + b + monday), nil},
		"no id, date renewed":                {rss(link + a + monday), rss(link + a + tuesday), nil},
		"no id, text edited":                 {rss(a + monday + "<description>x</description>"), rss(a + monday + "<description>y</description>"), nil},
		"no id, link reused":                 {rss(link + a + monday), rss(link + b + tuesday), []string{"B"}},
		"no id, link shared":                 {rss(link + a), rss(link+b, link+a), []string{"B"}},
		"only the text differs":              {rss(a + "<description>x</description>"), rss(a+"<description>y</description>", a+"<description>x</description>"), []string{"A"}},
		"no dates: the last listed is first": {rss("<title>C</title>"), rss(b, a), []string{"A", "B"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var state feedState
			var titles []string
			for _, body := range []string{c.before, c.after} {
				entries, err := parseFeed([]byte(body), "", feedBase)
				g.Expect(err).To(Succeed())
				titles = nil
				for _, e := range state.remember(entries) {
					titles = append(titles, e.Title)
				}
			}
			g.Expect(titles).To(Equal(c.fresh))
		})
	}
}

func TestEachEntryIsNewExactlyOnceWhateverComesAndGoes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var state feedState
		var listed, fresh []string
		for _, poll := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 15), 1, 6), 1, 6).Draw(t, "polls") {
			var items []string
			for _, n := range poll {
				listed = append(listed, fmt.Sprint(n))
				items = append(items, fmt.Sprintf([]string{"<guid>%[1]d</guid>", "<link>/%[1]d</link>", ""}[n%3]+"<title>%[1]d</title>", n))
			}
			entries, err := parseFeed([]byte(rss(items...)), "", feedBase)
			if err != nil {
				t.Fatal(err)
			}
			for _, e := range state.remember(entries) {
				fresh = append(fresh, e.Title)
			}
		}
		slices.Sort(listed)
		if slices.Sort(fresh); !slices.Equal(fresh, slices.Compact(listed)) {
			t.Fatalf("new: %v; listed: %v", fresh, listed)
		}
	})
}

func FuzzParseFeed(f *testing.F) {
	for _, name := range feedSamples {
		f.Add([]byte(sample(f, name)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		entries, _ := parseFeed(body, "", feedBase)
		for _, e := range entries {
			if size := len(toJSON(e.entryData)); size == 0 || size > 50_000 || e.identity == "" {
				t.Errorf("an entry that no hub need accept: %+v", e)
			}
		}
	})
}
