//go:build !linux

package worker

import "github.com/wakespec/wakespec/internal/procgroup"

// Only Linux has a policy for batch jobs.
var startAsBatchJob = procgroup.Start
