package bridge

import (
	"errors"
	"fmt"
	"sort"
	"strings"
	"time"
	_ "time/tzdata" // for machines with no zone database

	cron "github.com/netresearch/go-cron"
)

// cronParser follows crontab in taking either day where both that of the month and that of the week are given.
// The 29th of February can be eight years away.
var cronParser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.DowOrDom | cron.Extended).WithMaxSearchYears(9)

// A schedule is a cron expression in a time zone. The library matches readings of the zone's clock, written as UTC.
// Left to itself, it would tick twice in an hour that is repeated.
type schedule struct {
	readings *cron.SpecSchedule
	zone     *time.Location
}

func parseSchedule(expression, zone string) (s schedule, err error) {
	if s.zone, err = time.LoadLocation(zone); err != nil {
		return s, fmt.Errorf("%.80q is no time zone: give a name such as Europe/Berlin, UTC or Local", zone)
	}
	if s.readings, err = parseCron(expression); err != nil {
		return s, fmt.Errorf("%.80q is no cron expression such as '0 9 * * MON-FRI': %w", expression, err)
	}
	return s, nil
}

func parseCron(expression string) (*cron.SpecSchedule, error) {
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("give the time zone with --tz")
	}
	parsed, err := cronParser.Parse(expression)
	if err != nil {
		return nil, err
	}
	readings, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("it names no time of day, so two timers would not agree; for an interval, write */5")
	}
	readings.Location = time.UTC
	if readings.Next(time.Now()).IsZero() {
		return nil, errors.New("that time never comes")
	}
	return readings, nil
}

func (s schedule) offset(at time.Time) time.Duration {
	_, seconds := at.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// next is the first tick after a time. When the clocks change, a schedule for every hour goes on evenly. Any other
// ticks when the clock first reaches or passes its time: at the end of a gap, and not again in a repeated hour.
func (s schedule) next(after time.Time) time.Time {
	const allHours = 1<<24 - 1
	for from := after.Truncate(time.Second).Add(time.Second); ; {
		begin, end := from.In(s.zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(time.Hour) // Go ends a leap year a day early
		}
		offset := s.offset(from)
		earliest := from.Add(offset)
		if s.readings.Hour&allHours != allHours && !begin.IsZero() {
			reached := begin.Add(s.offset(begin.Add(-time.Second)))
			if from.Equal(begin) || reached.After(earliest) {
				earliest = reached
			}
		}
		reading := s.readings.Next(earliest.Add(-time.Second))
		if reading.IsZero() {
			return from.Add(forever)
		}
		tick := reading.Add(-offset)
		if tick.Before(from) {
			tick = from
		}
		if end.IsZero() || tick.Before(end) {
			return tick.UTC()
		}
		from = end
	}
}

// last is the newest tick up to now, given an earlier one. A year of missed ticks costs 25 steps.
func (s schedule) last(tick, now time.Time) time.Time {
	later := func(seconds int) time.Time { return tick.Add(time.Duration(seconds) * time.Second) }
	return later(sort.Search(int(now.Sub(tick)/time.Second), func(i int) bool { return s.next(later(i)).After(now) }))
}
