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
