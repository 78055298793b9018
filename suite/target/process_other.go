//go:build unix && !linux

package target

const canAdoptOrphans = false

func adoptOrphans() {}
