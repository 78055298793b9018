package hub

import (
	"encoding/json"

	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// listPage is the most items on a page of subscriptions, keys or history.
const listPage = 100

// encodePage encodes the first items, up to limit or until the page is large. Only encoding tells how large an item
// is, since it spells some characters in six bytes.
func encodePage[Item, View any](items []Item, limit int, view func(Item) (View, error)) ([]json.RawMessage, error) {
	page := []json.RawMessage{}
	bytes := 0
	for _, item := range items {
		if len(page) == limit || bytes >= record.BatchBytes {
			break
		}
		shown, err := view(item)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(shown)
		if err != nil {
			return nil, err
		}
		page = append(page, encoded)
		bytes += len(encoded)
	}
	return page, nil
}

// afterID reads where a page of subscriptions or keys begins.
func (c *call) afterID() (string, error) {
	after, _ := c.Param("after")
	if !ids.Plausible(after) {
		return "", invalidRequest.Errorf("after must come from the Link of the page before")
	}
	return after, nil
}
