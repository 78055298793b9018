package sqlstore

import (
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func freeBytes(folder string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 { // it does not say
		return math.MaxInt64
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}

// allocate does what it can: a hub works without a reserve, as long as its disk has room.
func allocate(path string, bytes int64) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, bytes)
		file.Close()
	}
}
