//go:build !linux

package targetrig

const canAdoptOrphans, canSeeSleep = false, false

func adoptOrphans() {}

func isAsleep(int) bool { return true }
