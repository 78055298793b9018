//go:build !linux

package target

const canAdoptOrphans, canSeeSleep = false, false

func adoptOrphans() {}

func isAsleep(int) bool { return true }
