//go:build !linux

package sqlstore

import "math"

// Only on Linux is space set aside.

func freeBytes(string) int64 { return math.MaxInt64 }

func allocate(string, int64) {}
