package bridge

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-openapi/jsonpointer"
)

// Fields picks an event's attributes out of its data, by JSON Pointer.
type Fields struct {
	// IDFrom leads to the values that together make the id. An object or an array stands for its digest,
	// so the empty pointer names a document by its content.
	IDFrom []string
	// SubjectFrom, unless empty, leads to the subject. Data that lacks it makes an event with none.
	SubjectFrom string
}

func (f Fields) check() error {
	return checkPointers(append([]string{f.SubjectFrom}, f.IDFrom...)...)
}

func checkPointers(pointers ...string) error {
	for _, pointer := range pointers {
		if _, err := jsonpointer.New(pointer); err != nil {
			return fmt.Errorf("%.80q is no JSON Pointer: one starts with a slash, as in /user/id", pointer)
		}
	}
	return nil
}

// A document is a decoded JSON value whose numbers keep their digits.
type document struct{ root any }

func parseDocument(data []byte) (document, error) {
	if !utf8.Valid(data) {
		return document{}, errors.New("not UTF-8")
	}
	var d document
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&d.root); err != nil {
		return d, fmt.Errorf("not JSON: %w", err)
	}
	if len(bytes.Trim(data[decoder.InputOffset():], " \t\r\n")) > 0 {
		return d, fmt.Errorf("not JSON: more follows the value that ends at byte %d", decoder.InputOffset())
	}
	return d, nil
}

// at returns nil for a value that is absent or null.
func (d document) at(pointer string) any {
	p, err := jsonpointer.New(pointer)
	if err != nil {
		return nil
	}
	value, _, err := p.Get(d.root)
	if err != nil {
		return nil
	}
	return value
}

// text returns the string, number or boolean at the pointer, or "" where there is nothing.
func (d document) text(pointer string) (string, error) {
	switch value := d.at(pointer).(type) {
	case nil:
		return "", nil
	case json.Number:
		if whole, fraction, _ := strings.Cut(value.String(), "."); strings.Trim(fraction, "0") == "" {
			return whole, nil // some tools write 12 as 12.0, and it must stay the same id
		}
		return value.String(), nil
	case string, bool:
		return fmt.Sprint(value), nil
	}
	return "", fmt.Errorf("the value at %s is an object or an array, not text", pointer)
}

// pick returns the id and the subject. With no IDFrom the id is ownID, or else a new one.
func (f Fields) pick(d document, ownID string) (id, subject string, err error) {
	parts := make([]string, len(f.IDFrom))
	for i, pointer := range f.IDFrom {
		if parts[i], err = d.text(pointer); err != nil {
			parts[i] = digest(string(toJSON(d.at(pointer))))
		}
		if parts[i] == "" {
			return "", "", fmt.Errorf("no id at %s", pointer)
		}
		if len(parts) > 1 {
			parts[i] = url.QueryEscape(parts[i]) // so that ("a:b", "c") differs from ("a", "b:c")
		}
	}
	id = cmp.Or(strings.Join(parts, ":"), ownID, rand.Text())
	if f.SubjectFrom == "" {
		return id, "", nil
	}
	subject, err = d.text(f.SubjectFrom)
	return id, subject, err
}
