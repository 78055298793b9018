package wake

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

// longDuration is a flag that reads 90s and 1h30m, days as in 30d, and a bare number as seconds.
type longDuration time.Duration

func (d *longDuration) Set(text string) error {
	text = strings.TrimSpace(text)
	number, unit := text, time.Second
	if days, ok := strings.CutSuffix(text, "d"); ok {
		number, unit = days, 24*time.Hour
	}
	if n, err := strconv.ParseFloat(number, 64); err == nil && n >= 0 && n*float64(unit) < math.MaxInt64/2 {
		*d = longDuration(n * float64(unit))
		return nil
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("want a duration such as 30s, 5m, 2h or 30d")
	}
	*d = longDuration(parsed)
	return nil
}

func (d longDuration) String() string {
	const day = longDuration(24 * time.Hour)
	switch {
	case d == 0:
		return "0"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(d).String())
}

func (*longDuration) Type() string { return "duration" }

func (d longDuration) seconds() float64 { return time.Duration(d).Seconds() }

func durationOf(seconds float64) longDuration { return longDuration(math.Round(seconds * 1e9)) }

// byteSize is a flag that reads bytes, KiB, MiB or GiB.
type byteSize int64

var sizeUnits = []struct {
	name  string
	bytes int64
}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"", 1}}

func (s *byteSize) Set(text string) error {
	for _, unit := range sizeUnits {
		number, ok := strings.CutSuffix(strings.ToLower(strings.TrimSpace(text)), strings.ToLower(unit.name))
		n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
		if ok && err == nil && n > 0 && n <= math.MaxInt64/unit.bytes {
			*s = byteSize(n * unit.bytes)
			return nil
		}
	}
	return errors.New("want a size such as 65536, 512KiB, 64MiB or 2GiB")
}

func (s byteSize) String() string {
	unit := sizeUnits[0]
	for i := 1; int64(s)%unit.bytes != 0; i++ {
		unit = sizeUnits[i]
	}
	return fmt.Sprintf("%d%s", int64(s)/unit.bytes, unit.name)
}

func (*byteSize) Type() string { return "size" }

// patternList is a flag with patterns between commas.
// An empty one is an error, because no patterns would mean every event.
type patternList []string

func (l *patternList) Set(text string) error {
	for pattern := range strings.SplitSeq(text, ",") {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			return errors.New("a pattern is empty")
		}
		*l = append(*l, pattern)
	}
	return nil
}

func (l patternList) String() string { return strings.Join(l, ",") }

func (*patternList) Type() string { return "a,b*" }

// budgetFlag reads 120/1h, 120/h or none.
type budgetFlag client.Budget

func (b *budgetFlag) Set(text string) error {
	if strings.TrimSpace(text) == "none" {
		*b = budgetFlag{}
		return nil
	}
	count, window, _ := strings.Cut(text, "/")
	var per longDuration
	if window = strings.TrimSpace(window); len(window) == 1 && strings.Contains("smhd", window) {
		window = "1" + window
	}
	wakes, err := strconv.Atoi(strings.TrimSpace(count))
	if err != nil || wakes < 1 || per.Set(window) != nil || per == 0 {
		return errors.New("want wakes per duration, such as 120/1h, or none")
	}
	*b = budgetFlag{Wakes: wakes, PerS: per.seconds()}
	return nil
}

// String is empty for the zero value, so that --help claims no default.
func (b budgetFlag) String() string { return strings.TrimPrefix(b.text(), "none") }

func (b budgetFlag) text() string {
	if b.Wakes == 0 {
		return "none"
	}
	return fmt.Sprintf("%d/%s", b.Wakes, durationOf(b.PerS))
}

func (*budgetFlag) Type() string { return "N/duration" }
