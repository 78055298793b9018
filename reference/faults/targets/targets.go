// Package targets has broken and odd-but-legal wake targets, which show that the suite catches each fault and
// accepts each freedom. Every one is a reference target that is wrapped from outside.
package targets

import (
	"context"
	"fmt"
	"slices"
)

// The roles of a wake target.
const (
	roleWatcher  = "watcher"
	roleReceiver = "receiver"
	roleAgent    = "agent"
	roleOneshot  = "oneshot"
	roleEffects  = "effects"
)

// Variant is a changed reference target. Its name is unique within its role.
type Variant struct {
	Name string
	// Role is the profile: "watcher", "receiver", "agent", "oneshot" or "effects".
	Role string
	// Breaks is the id of the one requirement that it breaks, or empty if it is legal.
	Breaks  string
	Summary string
}

// variant is a Variant with the way to run it.
type variant struct {
	Variant
	run func(context.Context) error
}

func variants() []variant {
	return slices.Concat(
		forRoles(runFaults, roleWatcher, roleReceiver),
		forRoles(pollFaults, roleWatcher),
		forRoles(pushFaults, roleReceiver),
		forRoles(oddRunners, roleWatcher, roleReceiver),
		forRoles(oddWatchers, roleWatcher),
		forRoles(oddReceivers, roleReceiver),
		agentVariants(),
		forRoles(slices.Concat(runFaultsOfOneshot(), oneshotFaults, oddRunners, oddOneshots), roleOneshot),
		effectsVariants(),
	)
}

// All lists every variant.
func All() []Variant {
	var all []Variant
	for _, v := range variants() {
		all = append(all, v.Variant)
	}
	return all
}

// Run runs a variant, or the plain reference if name is empty, from the environment that the protocol gives a target
// of that role. A watcher or receiver runs until ctx ends.
func Run(ctx context.Context, role, name string) error {
	switch {
	case !slices.Contains([]string{roleWatcher, roleReceiver, roleAgent, roleOneshot, roleEffects}, role):
		return fmt.Errorf("no role %q: use watcher, receiver, agent, oneshot or effects", role)
	case name == "" && (role == roleAgent || role == roleEffects):
		return runAgent(ctx, func(*agentRig) {})
	case name == "":
		return runRig(ctx, role, func(*rig) {})
	}
	for _, v := range variants() {
		if v.Role == role && v.Name == name {
			return v.run(ctx)
		}
	}
	return fmt.Errorf("no %s is named %q", role, name)
}

// change is a variant of the watcher, the receiver or the oneshot. It breaks the role's rule, if it names one.
type change struct {
	name, rule, summary string
	apply               func(*rig)
}

func forRoles(changes []change, roles ...string) []variant {
	var made []variant
	for _, role := range roles {
		for _, c := range changes {
			made = append(made, variant{describe(role, c.name, c.rule, c.summary), func(ctx context.Context) error { return runRig(ctx, role, c.apply) }})
		}
	}
	return made
}

func describe(role, name, rule, summary string) Variant {
	if rule != "" {
		rule = role + "-" + rule
	}
	return Variant{Name: name, Role: role, Breaks: rule, Summary: summary}
}
