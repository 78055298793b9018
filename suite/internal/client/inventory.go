package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// maxListedBytes bounds what List reads over all pages.
const maxListedBytes = 64 << 20

// Item is a subscription or a key in a list.
type Item struct {
	ID     string
	Filter json.RawMessage
	// Source, Types and Sources are a key's.
	Source, Types, Sources json.RawMessage
	ParkAfter              float64 `json:"park_after"`
	// Path is relative to the base URL.
	Path string `json:"-"`
}

// List reads all pages of /subscriptions or /keys.
func (c *Client) List(ctx context.Context, path string) (items []Item, err error) {
	read := 0
	walkErr := c.WalkPages(path, func(target string) *check.Exchange {
		var page *check.Exchange
		page, err = c.Call(ctx, http.MethodGet, target, nil)
		read += len(page.ResponseBody)
		if err == nil && page.Status != http.StatusOK {
			err = fmt.Errorf("it answered %d", page.Status)
		} else if read > maxListedBytes {
			err = fmt.Errorf("its pages have more than %d MiB", maxListedBytes>>20)
		}
		if err != nil {
			return &check.Exchange{} // has no link, and so ends the walk
		}
		for _, item := range Decode[[]Item](page.ResponseBody) {
			item.Path = path + "/" + url.PathEscape(item.ID)
			items = append(items, item)
		}
		return page
	})
	if err == nil {
		err = walkErr
	}
	if err != nil {
		return items, fmt.Errorf("GET %s: %w", path, err)
	}
	return items, nil
}

// Names is the JSON of all the types, sources and other texts that the item was made with.
func (i Item) Names() string { return fmt.Sprintf("%s%s%s%s", i.Filter, i.Source, i.Types, i.Sources) }

var (
	namespace = regexp.QuoteMeta(check.Namespace)
	// A soak's subscription has none of these names.
	suiteName = regexp.MustCompile(namespace + `(` + check.UniquePattern + `|explore\.[a-z2-7]{12}|preflight")`)
	// Suite 0.1.0 had shorter names, which could also be words. So only its park_after makes one certain.
	releasedName = regexp.MustCompile(`"` + namespace + `[a-z2-7]{10}[."*]`)
	releasedWord = regexp.MustCompile(`"` + namespace + `[a-z]{10}[."*]`)
)

// OfSuite reports whether some run of the suite has made the item.
func (i Item) OfSuite() bool {
	const releasedParkAfter = 1_000_000
	names := i.Names()
	if releasedName.MatchString(names) && (i.ParkAfter == releasedParkAfter || !releasedWord.MatchString(names)) {
		return true
	}
	return i.ParkAfter == check.MarkingParkAfter || suiteName.MatchString(names)
}
