// Package focus says which checks a --focus selects.
package focus

import (
	"fmt"
	"regexp"
)

// Compile returns the test of whether the pattern matches the id of a check or that of its requirement.
func Compile(pattern string) (func(check, requirement string) bool, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	return func(check, requirement string) bool {
		return compiled.MatchString(check) || compiled.MatchString(requirement)
	}, nil
}

// Flag is a --focus that may be repeated. Its patterns are joined into one that matches what any of them does.
type Flag struct{ Pattern *string }

func (f Flag) String() string {
	if f.Pattern == nil {
		return ""
	}
	return *f.Pattern
}

func (f Flag) Type() string { return "string" }

func (f Flag) Set(pattern string) error {
	if *f.Pattern != "" {
		pattern = "(?:" + *f.Pattern + ")|(?:" + pattern + ")"
	}
	*f.Pattern = pattern
	return nil
}
