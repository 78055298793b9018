package bridge

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func rdf(about, title string) string {
	return fmt.Sprintf(`<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
		xmlns="http://purl.org/rss/1.0/"><channel rdf:about="urn:feed"/>
		<item rdf:about="urn:%s"><title>%s</title><link>urn:%[2]s</link></item></rdf:RDF>`, about, title)
}

// sameGUID lists an entry for each letter, the newest first.
func sameGUID(letters string) string {
	var items []string
	for _, letter := range letters {
		items = append(items, fmt.Sprintf("<guid>1</guid><title>%c</title><link>urn:%[1]c</link>", letter))
	}
	return rss(items...)
}

func freshIn(g *WithT, state *feedState, body string) []entry {
	entries, err := parseFeed([]byte(body), "", feedBase)
	g.Expect(err).To(Succeed())
	return state.remember(entries)
}

func TestIDsThatAreSharedOrInAnAttribute(t *testing.T) {
	t.Parallel()
	const (
		a, b   = "<guid>1</guid><title>A</title><link>urn:A</link>", "<guid>1</guid><title>B</title><link>urn:B</link>"
		mended = "<guid>1</guid><title>M</title><link>urn:A</link>"
	)
	on := func(day int) string { return fmt.Sprintf("%s<pubDate>0%d Mar 2026 09:00:00 GMT</pubDate>", a, day) }
	atom := func(element string, day int) string {
		return fmt.Sprintf("<id>urn:1</id><title>A</title><%s>2026-03-0%dT09:00:00Z</%[1]s>", element, day)
	}
	first, second := atom("updated", 1), atom("updated", 2)
	for name, c := range map[string]struct {
		polls []string
		want  string
	}{
		"all at once":             {[]string{sameGUID("CBA"), sameGUID("ABC")}, "ABC"},
		"one by one":              {[]string{sameGUID("A"), sameGUID("BA"), sameGUID("CB"), sameGUID("D")}, "ABCD"},
		"added at the end":        {[]string{sameGUID("A"), sameGUID("AB")}, "AB"},
		"all replaced":            {[]string{sameGUID("BA"), sameGUID("DC"), sameGUID("A")}, "ABCD"},
		"one of them is edited":   {[]string{rss(b, a), rss(b, mended)}, "AB"},
		"versions of one entry":   {[]string{atomFeed(first), atomFeed(second, first)}, "A"},
		"only the dates differ":   {[]string{rss(on(3), on(2), on(1)), rss(on(3), on(2), on(1))}, "AAA"},
		"a date at each poll":     {[]string{rss(on(1)), rss(on(2), on(1)), rss(on(3), on(2))}, "AAA"},
		"published twice in Atom": {[]string{atomFeed(atom("published", 2), atom("published", 1))}, "AA"},
		"a date is edited":        {[]string{rss(on(1)), rss(on(2))}, "A"},
		"listed twice":            {[]string{rss(on(1), on(1))}, "A"},
		"rdf:about outlasts edit": {[]string{rdf("1", "A"), rdf("1", "M"), rdf("2", "B")}, "AB"},
	} {
		g := NewWithT(t)
		var state feedState
		titles, identities := "", markSet{}
		for _, body := range c.polls {
			for _, e := range freshIn(g, &state, body) {
				titles += e.Title
				identities[e.identity] = true
			}
		}
		g.Expect(titles).To(Equal(c.want), name)
		g.Expect(identities).To(HaveLen(len(c.want)), name)
	}
}

func TestAnUpgradeRepeatsNoEntry(t *testing.T) {
	t.Parallel()
	const based = `<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://news.example/"><title>N</title>` +
		`<entry><id>7</id></entry></feed>`
	const summer = "<title>A</title><pubDate>Tue, 07 Jul 2026 10:00:00 CEST</pubDate>"
	// What release 0.1.0 stored of each feed, and made the event's id from.
	for body, mark := range map[string]string{
		sameGUID("A"):                            digest("id", "1"),
		rdf("1", "A"):                            digest("content", "urn:A", "A", "0001-01-01T00:00:00Z", ""),
		rss(summer):                              digest("content", "", "A", releasedSummerDate(t), ""),
		atomFeed("<id><![CDATA[ urn:1 ]]></id>"): digest("id", "urn:1"),
		based:                                    digest("id", "7"),
	} {
		g := NewWithT(t)
		g.Expect(freshIn(g, &feedState{Seen: []string{mark}}, body)).To(BeEmpty(), body)
		fresh := freshIn(g, &feedState{}, body)
		g.Expect(fresh).To(HaveLen(1))
		g.Expect(fresh[0].identity).To(Equal(mark), body)
	}
	g := NewWithT(t)
	g.Expect(freshIn(g, &feedState{Seen: []string{digest("id", "https://news.example/7")}}, based)).To(BeEmpty())
	g.Expect(freshIn(g, &feedState{Seen: []string{digest("id", "1")}}, sameGUID("CBA"))).
		To(HaveExactElements(HaveField("Title", "B"), HaveField("Title", "C")), "those that it had passed over")
}

func TestZoneNamesSetTheDateAndKeepTheMark(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for zone, want := range map[string]string{"JST": "03:00", "AEST": "02:00", "ACDT": "01:30", "HST": "22:00"} {
		written := "Tue, 07 Jul 2026 12:00:00 " + zone
		released, err := time.Parse(time.RFC1123, written)
		g.Expect(err).To(Succeed())
		fresh := freshIn(g, &feedState{}, rss("<title>A</title><pubDate>"+written+"</pubDate>"))
		g.Expect(fresh).To(HaveLen(1))
		g.Expect(fresh[0].Published.Format("15:04")).To(Equal(want), zone)
		g.Expect(fresh[0].identity).To(Equal(digest("content", "", "A", released.UTC().Format(time.RFC3339), "")))
	}
}

// releasedSummerDate depends on the machine: Go knows the names of the local zone only.
func releasedSummerDate(t *testing.T) string {
	date, err := time.Parse(time.RFC1123, "Tue, 07 Jul 2026 10:00:00 CEST")
	NewWithT(t).Expect(err).To(Succeed())
	return date.UTC().Format(time.RFC3339)
}
