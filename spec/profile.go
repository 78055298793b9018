package spec

import "slices"

// Profile is a named set of requirements that an implementation meets as a whole.
type Profile string

// The profiles of a hub, then those of wake targets.
const (
	Core         Profile = "core"
	Economics    Profile = "economics"
	Capabilities Profile = "capabilities"
	Filters      Profile = "filters"
	Push         Profile = "push"
	Durability   Profile = "durability"
	History      Profile = "history"
	Recovery     Profile = "recovery"
	Watcher      Profile = "watcher"
	Receiver     Profile = "receiver"
	Agent        Profile = "agent"
	Oneshot      Profile = "oneshot"
	Effects      Profile = "effects"
)

// Profiles lists the profiles of every version, in the order of the standard.
func Profiles() []Profile {
	return []Profile{Core, Economics, Capabilities, Filters, Push, Durability, History, Recovery,
		Watcher, Receiver, Agent, Oneshot, Effects}
}

// Known reports whether the standard has this profile.
func (p Profile) Known() bool { return slices.Contains(Profiles(), p) }

// Required reports whether a conformant hub needs this profile.
func (p Profile) Required() bool { return p == Core || p == Economics || p == Capabilities }

// Target reports whether the profile is a wake target's rather than a hub's.
func (p Profile) Target() bool {
	return slices.Contains([]Profile{Watcher, Receiver, Agent, Oneshot, Effects}, p)
}
