package check

import "github.com/tidwall/gjson"

// Cursor is the text of a position, whether a hub wrote it as a string or as an integer.
type Cursor string

// CursorOf takes any value, so that a check can go on; the schemas report one that is no cursor.
func CursorOf(value gjson.Result) Cursor {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return Cursor(value.Str)
	}
	return Cursor(value.Raw)
}

// UnmarshalJSON never fails, for the reason that CursorOf gives.
func (c *Cursor) UnmarshalJSON(data []byte) error {
	*c = CursorOf(gjson.ParseBytes(data))
	return nil
}
