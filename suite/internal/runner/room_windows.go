package runner

import "math"

func processLimits() (files, threads float64) { return math.Inf(1), math.Inf(1) }
