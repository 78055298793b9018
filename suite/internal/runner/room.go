package runner

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// A run that is not told otherwise has so many checks of a role going at once. More would cost memory, and
// gain no time.
const (
	hubChecksAtOnce  = 20
	hubBesideTargets = 18
	targetsAtOnce    = 18
	targetsBesideHub = 10
)

// A check keeps all the answers that it reads. One that needs more than its share runs again, alone.
const bytesTogether, bytesAlone = 8 << 20, 64 << 20

// room is how many checks of each role may run at once.
type room struct {
	hub, targets int
	// connections is how many requests the checks of the hub may have open in all, or 0 for any number.
	connections int
}

// resources are what a machine allows, or what something needs of it.
type resources struct{ files, threads, megabytes float64 }

// These are generous, and include the share of a hub that runs on the same machine.
var (
	needOfRun    = resources{files: 40, threads: 60, megabytes: 120}
	needOfHub    = resources{files: 36, threads: 8, megabytes: 16}
	needOfTarget = resources{files: 8, threads: 45, megabytes: 35}
)

// filesForAnyCheck is enough for the one that holds hundreds of waits, beside the others.
const filesForAnyCheck = 1024

// room fits the run to the limits of the machine.
func (c Config) room(limits resources) room {
	r := room{hub: hubBesideTargets, targets: targetsBesideHub}
	switch {
	case !c.hasHub():
		r = room{targets: targetsAtOnce}
	case len(c.Targets) == 0:
		r = room{hub: hubChecksAtOnce}
	}
	share := func(of func(resources) float64) float64 {
		return (of(limits) - of(needOfRun)) / (float64(r.hub)*of(needOfHub) + float64(r.targets)*of(needOfTarget))
	}
	fits := min(1,
		share(func(r resources) float64 { return r.files }),
		share(func(r resources) float64 { return r.threads }),
		share(func(r resources) float64 { return r.megabytes }))
	scale := func(n int) int { return min(n, max(1, int(float64(n)*fits))) }
	r.hub, r.targets = scale(r.hub), scale(r.targets)
	if c.Parallel > 0 {
		r.hub, r.targets = c.Parallel, c.Parallel
	}
	if limits.files < filesForAnyCheck {
		r.connections = max(leastConnections, int(limits.files)/6)
	}
	return r
}

// machineLimits reads those of this process and of its container.
func machineLimits() resources {
	files, threads := processLimits()
	return resources{
		files:     files,
		threads:   min(threads, cgroupLimit("pids.max"), cgroupLimit("pids/pids.max")),
		megabytes: min(cgroupLimit("memory.max"), cgroupLimit("memory/memory.limit_in_bytes")) / 1e6,
	}
}

func cgroupLimit(file string) float64 {
	text, _ := os.ReadFile("/sys/fs/cgroup/" + file)
	limit, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err != nil { // there is no such file, or it says "max"
		return math.Inf(1)
	}
	return limit
}

func (r *run) roomFor(c check.Check) int {
	if c.OfHub() {
		return r.pacer.limit(r.room).hub
	}
	return r.room.targets
}

// allowance is the share of a check of the hub.
func (r *run) allowance(alone bool) check.Allowance {
	room := r.pacer.limit(r.room)
	a := check.Allowance{Paced: r.pacer.rate() > 0, Bytes: bytesTogether, Alone: alone}
	if alone {
		room.hub, a.Bytes = 1, bytesAlone
	}
	a.ExtraTime = r.pacer.extraTime(room.hub)
	if room.connections > 0 {
		a.Connections = max(room.connections/room.hub, connectionsPerCheck)
	}
	return a
}
