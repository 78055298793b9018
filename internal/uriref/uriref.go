// Package uriref tells the sources that CloudEvents allows from those that only a hub does.
package uriref

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const character = `([A-Za-z0-9._~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})`

var shape = regexp.MustCompile(`^` + character + `*(#` + character + `*)?$`)

// CheckSource says why the CloudEvents SDKs cannot read an event with this source, if they cannot.
// The empty source stands for a default, and passes.
func CheckSource(source string) error {
	if isReference(source) {
		return nil
	}
	return fmt.Errorf("the source %.80q is no URI reference, so CloudEvents SDKs cannot read its events: "+
		"use letters, digits and - . _ /, or percent-encode the rest", source)
}

// isReference is RFC 3986, of which url.Parse checks the structure but not the characters.
func isReference(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	if strings.HasPrefix(parsed.Host, "[") { // an IPv6 address, the one place for brackets
		text = strings.Replace(text, parsed.Host, "host", 1)
	}
	return shape.MatchString(text)
}
