package check

import (
	"crypto/rand"
	"strings"
)

// All that the suite makes on a hub bears a mark, by which `conformance clean` knows it: a name that has Namespace
// and a Unique in it or, on a subscription that may have no such name, MarkingParkAfter.
const (
	Namespace = "wakespec."
	// UniquePattern matches what NewUnique returns.
	UniquePattern = `run0[a-z2-7]{14}`
	// MarkingParkAfter is a park_after that no check reaches, and that nobody else would choose.
	MarkingParkAfter = 999_983
)

// NewRun returns the Run of an Env. Its digit keeps it from being a word.
func NewRun() string { return "run0" + randomLetters() }

// NewUnique returns lower-case letters and digits that begin with the run's, and that nothing else has.
func NewUnique(run string) string { return run + randomLetters() }

func randomLetters() string { return strings.ToLower(rand.Text()[:7]) }

// Name is an event type or a source that belongs to whoever has this Unique.
func (h HubEnv) Name(unique string) string {
	if h.Keys != nil {
		return h.Keys.Prefix + Namespace + unique
	}
	return Namespace + unique
}
