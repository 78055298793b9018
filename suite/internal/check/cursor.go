package check

import "encoding/json"

// Cursor is the text of a position, whether a hub wrote it as a string or as an integer.
type Cursor string

// UnmarshalJSON takes any value, so that a check can go on; the schemas report one that is no cursor.
func (c *Cursor) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	*c = Cursor(text)
	return nil
}
