//go:build unix

package runner

import (
	"math"

	"golang.org/x/sys/unix"
)

func processLimits() (files, threads float64) {
	limit := func(resource int) float64 {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil {
			return math.Inf(1)
		}
		return float64(limit.Cur)
	}
	return limit(unix.RLIMIT_NOFILE), limit(unix.RLIMIT_NPROC)
}
