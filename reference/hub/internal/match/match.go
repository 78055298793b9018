// Package match decides which events a filter selects, at a bounded cost for any filter and any event.
package match

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

const (
	maxPatterns     = 256
	maxPatternChars = 1024
	maxPredicates   = 64
)

// Event is what a filter looks at. Its JSON is needed only where the filter says so.
type Event = record.Event

// Filter is a compiled filter. It is safe for concurrent use.
type Filter struct {
	spec  client.Filter
	text  string
	where []predicate
}

// Compile checks a filter; its errors are meant for the filter's author.
func Compile(spec client.Filter) (*Filter, error) {
	f, err := CompileStored(spec)
	if err != nil || spec.Schema == nil {
		return f, err
	}
	var p processor
	defer p.release()
	s, _ := schemaOf(context.Background(), spec.Schema, &p) // fails only with its context
	if s.err != nil {
		return nil, fmt.Errorf("schema: %w", s.err)
	}
	return f, nil
}

// CompileStored is Compile for a filter that was accepted earlier, perhaps by a release with wider limits.
// Its schema is compiled when an event needs it, and decides on none if it is beyond today's limits.
func CompileStored(spec client.Filter) (*Filter, error) {
	err := errors.Join(CheckPatterns("types", spec.Types), CheckPatterns("sources", spec.Sources),
		CheckPatterns("subjects", spec.Subjects))
	if err != nil {
		return nil, err
	}
	if len(spec.Where) > maxPredicates {
		return nil, fmt.Errorf("where has more than %d predicates", maxPredicates)
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	f := &Filter{spec: spec, text: string(text)}
	for i, p := range spec.Where {
		compiled, err := compilePredicate(p)
		if err != nil {
			return nil, fmt.Errorf("where[%d]: %w", i, err)
		}
		f.where = append(f.where, compiled)
	}
	return f, nil
}

// Same reports whether two filters are equal as JSON.
func Same(a, b client.Filter) bool {
	text := func(f client.Filter) string {
		encoded, _ := json.Marshal(f) // it has been compiled
		return canonical(gjson.ParseBytes(encoded))
	}
	return text(a) == text(b)
}

// NeedsJSON reports whether the filter looks at more than an event's type, source and subject.
func (f *Filter) NeedsJSON() bool { return len(f.where) > 0 || f.spec.Schema != nil }

// Bytes is about how much memory the filter takes, apart from its compiled schema.
func (f *Filter) Bytes() int { return 8 * len(f.text) }

// A Verdict says whether every member of a filter holds for an event.
type Verdict int

const (
	No Verdict = iota
	Yes
	// Undecided is for an event on which the schema would cost too much.
	Undecided
)

// Judge decides on an event of the log. It fails only if ctx has ended.
func (f *Filter) Judge(ctx context.Context, e Event) (Verdict, error) {
	if err := ctx.Err(); err != nil || !f.matchesAttributes(e) {
		return No, err
	}
	if !f.NeedsJSON() {
		return Yes, nil
	}
	var p processor
	defer p.release()
	if err := p.take(ctx, loadOf(len(e.JSON)*(len(f.where)+1))); err != nil {
		return No, err
	}
	switch {
	case !f.predicatesHold(e):
		return No, nil
	case f.spec.Schema == nil:
		return Yes, nil
	}
	s, err := schemaOf(ctx, f.spec.Schema, &p)
	if err != nil {
		return No, err
	}
	return s.judge(ctx, e, &p)
}

func (f *Filter) predicatesHold(e Event) bool {
	return !slices.ContainsFunc(f.where, func(p predicate) bool { return !p.holds(p.path.find(e)) })
}

func (f *Filter) matchesAttributes(e Event) bool {
	return Any(f.spec.Types, e.Type) && Any(f.spec.Sources, e.Source) && Any(f.spec.Subjects, e.Subject)
}

// CheckPatterns returns an error, which names the member, for a list that is too long or has a malformed pattern.
func CheckPatterns(member string, patterns []string) error {
	if len(patterns) > maxPatterns {
		return fmt.Errorf("%s has more than %d patterns", member, maxPatterns)
	}
	for _, pattern := range patterns {
		if pattern == "" || utf8.RuneCountInString(pattern) > maxPatternChars {
			return fmt.Errorf("a pattern in %s must have 1 to %d characters", member, maxPatternChars)
		}
		if strings.Contains(pattern[:len(pattern)-1], "*") {
			return fmt.Errorf("the pattern %q in %s has a * before its end", pattern, member)
		}
	}
	return nil
}

// Any reports whether text matches one of the patterns, or there are none. An absent text matches no pattern.
//
// Given a pattern as its text, it reports whether one of the patterns covers all that the pattern matches.
func Any(patterns []string, text string) bool {
	return len(patterns) == 0 || text != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(text, prefix)
		}
		return text == pattern
	})
}
