package delay

import (
	"math/rand/v2"
	"time"
)

// FirstPause is the shortest [Backoff].
const FirstPause = 500 * time.Millisecond

const maxPause = 5 * time.Minute

// Backoff is the pause after so many failures in a row. It doubles, with a little jitter.
func Backoff(failures int) time.Duration {
	pause := FirstPause << min(max(failures-1, 0), 10)
	return min(pause+rand.N(pause/10), maxPause)
}
