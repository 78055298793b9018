package runner

import "github.com/wakespec/wakespec/suite/internal/check"

// A run that is not told otherwise has so many checks of a role going at once. More would cost memory, and
// gain no time.
const (
	usualAtOnce      = 18
	targetsBesideHub = 10
)

// room is how many checks of each role may run at once.
type room struct{ hub, targets int }

func (c Config) room() room {
	switch {
	case c.Parallel > 0:
		return room{hub: c.Parallel, targets: c.Parallel}
	case !c.hasHub():
		return room{targets: usualAtOnce}
	case len(c.Targets) == 0:
		return room{hub: usualAtOnce}
	}
	return room{hub: usualAtOnce, targets: targetsBesideHub}
}

func (r *run) roomFor(c check.Check) int {
	if c.OfHub() {
		return r.room.hub
	}
	return r.room.targets
}
