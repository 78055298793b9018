package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// names.txt has the routes, the ids of checks, requirements and faults, and the action's inputs and outputs.
func TestNames(t *testing.T) {
	eachFrozenRelease(t, func(t *testing.T, release string) {
		released, today := readLines(t, release, "names.txt"), names(t)
		for _, name := range released {
			if !slices.Contains(today, name) {
				t.Errorf("%s is gone or has changed", name)
			}
		}
		for _, name := range today {
			if strings.HasPrefix(name, requiredInput) && !slices.Contains(released, name) {
				t.Errorf("%s is new, and no workflow gives it", name)
			}
		}
	})
}

const requiredInput = "action required input"

func names(t *testing.T) []string {
	all := slices.Concat(routes(t), actionNames(t))
	for _, requirement := range spec.Embedded().Requirements {
		all = append(all, "requirement "+requirement.ID)
	}
	for _, c := range suite.Checks() {
		all = append(all, "check "+c.ID)
	}
	for _, variant := range faults.All() {
		all = append(all, "fault hub/"+variant.Name)
	}
	for _, variant := range targets.All() {
		all = append(all, "fault "+variant.Role+"/"+variant.Name)
	}
	slices.Sort(all)
	return all
}

func routes(t *testing.T) (all []string) {
	var document struct{ Paths map[string]map[string]any }
	check(t, yaml.Unmarshal(spec.Embedded().Files[spec.OpenAPIFile], &document))
	for path, members := range document.Paths {
		for _, method := range []string{"get", "put", "post", "patch", "delete"} {
			if members[method] != nil {
				all = append(all, "route "+strings.ToUpper(method)+" "+path)
			}
		}
	}
	return all
}

func actionNames(t *testing.T) (all []string) {
	var action struct {
		Inputs map[string]struct {
			Default  string
			Required bool
		}
		Outputs map[string]any
	}
	check(t, yaml.Unmarshal([]byte(read(t, root, "action.yml")), &action))
	for name, input := range action.Inputs {
		all = append(all, fmt.Sprintf("action input %s default=%q", name, input.Default))
		if input.Required {
			all = append(all, requiredInput+" "+name)
		}
	}
	for name := range action.Outputs {
		all = append(all, "action output "+name)
	}
	return all
}
