// Package catalog lists the checks without building their trees.
//
// Ginkgo keeps its one tree in global state, and takes over signals when it walks it. A program that imports the
// suite may have a tree of its own, so only workers build ours. `go generate ./suite` writes this list from the
// trees, and a test fails while the two differ.
package catalog

import (
	_ "embed"
	"encoding/json"
	"slices"
	"sync"

	"github.com/wakespec/wakespec/suite/internal/check"
)

//go:embed checks.json
var stored []byte

var load = sync.OnceValue(func() (checks []check.Check) {
	if err := json.Unmarshal(stored, &checks); err != nil {
		panic(err) // every test of the suite loads the same bytes
	}
	return checks
})

// All lists the checks area by area, as the trees declare them.
func All() []check.Check { return slices.Clone(load()) }

// Of lists the checks of the role "hub" or "target".
func Of(role string) []check.Check {
	return slices.DeleteFunc(All(), func(c check.Check) bool { return c.OfHub() != (role == "hub") })
}
