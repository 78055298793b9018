package trials

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

var update = flag.Bool("update", false, "find the entries that catches.txt lacks, and drop those that name nothing")

const catchesHeading = `# Each fault, and the checks that have to catch it. See "Faults" in docs/writing-the-spec.md.` + "\n"

// updated completes the table as far as the faults allow, and stores it.
func updated(t *testing.T, stored catches) catches {
	wake, _ := FindWake("") // without it, what durability lacks stays a gap
	settings := Settings{Slack: suite.DefaultSlack, Wake: wake}
	table := catches{}
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(FocusedAtOnce)
	for _, requirement := range spec.Embedded().Requirements {
		running.Go(func() error {
			found := search(requirement.ID, stored, func(c Catch) bool {
				err := settings.Prove(t.Context(), c)
				if err != nil && testing.Verbose() {
					t.Log(err)
				}
				return err == nil
			})
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(table, found)
			return nil
		})
	}
	_ = running.Wait()

	text := []byte(catchesHeading)
	for _, fault := range slices.Sorted(maps.Keys(table)) {
		text = fmt.Appendf(text, "%-44s %s\n", fault, strings.Join(slices.Sorted(slices.Values(table[fault])), " "))
	}
	if err := os.WriteFile("catches.txt", text, 0o644); err != nil {
		t.Fatal(err)
	}
	return table
}

// search returns the entries of one requirement's faults. It tries a fault with a check only where one lacks an entry.
func search(requirement string, stored catches, holds func(Catch) bool) catches {
	faults := slices.DeleteFunc(allFaults(), func(v Variant) bool { return v.Breaks != requirement })
	checks := slices.DeleteFunc(suite.Checks(), func(c suite.CheckInfo) bool { return c.Requirement != requirement })
	slices.SortStableFunc(checks, func(a, b suite.CheckInfo) int { return cost(a) - cost(b) })
	table := catches{}
	for _, v := range faults {
		for _, check := range stored.checksOf(v) {
			table[v.ID()] = append(table[v.ID()], check.ID)
		}
	}
	tried := map[Catch]bool{}
	for _, wanted := range []func(faultLacks, checkLacks bool) bool{
		func(faultLacks, checkLacks bool) bool { return faultLacks && checkLacks },
		func(faultLacks, checkLacks bool) bool { return faultLacks || checkLacks },
	} {
		for _, check := range checks {
			for _, v := range faults {
				c := Catch{v, check}
				if tried[c] || !wanted(len(table[v.ID()]) == 0, !table.failed(check, faults)) {
					continue
				}
				tried[c] = true
				if holds(c) {
					table[v.ID()] = append(table[v.ID()], check.ID)
				}
			}
		}
	}
	return table
}
