package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wakespec/wakespec/internal/version"
)

const (
	roleHub      = "hub"
	roleVs       = "vs"
	roleBaseline = "baseline"

	perSecond      = "/s"
	inMilliseconds = "ms"
)

// Result is what a run measured. Its JSON form has the version Format.
type Result struct {
	Format       int           `json:"format"`
	Suite        string        `json:"suite"`
	Date         time.Time     `json:"date"`
	Machine      string        `json:"machine"` // that made the load
	Settings     Settings      `json:"settings"`
	Hubs         []Measured    `json:"hubs"`
	Measurements []Measurement `json:"measurements"`
}

// Measured is a hub that took part, and what the run left in it.
type Measured struct {
	Role              string `json:"role"`
	URL               string `json:"url"`
	Implementation    string `json:"implementation,omitempty"`
	EventsAdded       int64  `json:"events_added"`
	SubscriptionsLeft int    `json:"subscriptions_left"`
}

// Measurement is one thing measured on every hub.
type Measurement struct {
	Name    string   `json:"name"`
	Events  int      `json:"events,omitempty"` // in the log
	Waiters int      `json:"waiters,omitempty"`
	Unit    string   `json:"unit"`
	Figures []Figure `json:"figures"` // the hub's comes first
}

// Figure sums up one hub's samples. It has an Error or numbers, never both.
type Figure struct {
	Role    string  `json:"role"` // "hub", "vs" or "baseline"
	Error   string  `json:"error,omitempty"`
	Samples int     `json:"samples,omitempty"`
	Median  float64 `json:"median,omitempty"`
	Min     float64 `json:"min,omitempty"`
	Max     float64 `json:"max,omitempty"`
	// HubSpeedup is how many times as fast as this one the hub is.
	HubSpeedup float64 `json:"hub_speedup,omitempty"`
	// Growth is this cost over the same cost at the first size of the log.
	Growth float64 `json:"growth,omitempty"`
}

func newResult(s Settings) *Result {
	return &Result{
		Format: 1, Suite: version.Release, Date: time.Now().UTC().Truncate(time.Second), Settings: s,
		Machine: fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
	}
}

func (r *Result) add(m Measurement, samplers []*sampler) {
	first := slices.IndexFunc(r.Measurements, func(earlier Measurement) bool { return earlier.Name == m.Name })
	for i, c := range samplers {
		if c.err != nil {
			m.Figures = append(m.Figures, Figure{Role: c.role, Error: c.err.Error()})
			continue
		}
		slices.Sort(c.values)
		n := len(c.values)
		median := (c.values[(n-1)/2] + c.values[n/2]) / 2
		f := Figure{Role: c.role, Samples: n, Median: median, Min: c.values[0], Max: c.values[n-1]}
		if m.Events > 0 && first >= 0 {
			f.Growth = ratio(f.Median, r.Measurements[first].Figures[i].Median)
		}
		if i > 0 {
			f.HubSpeedup = ratio(f.Median, m.Figures[0].Median)
			if m.Unit == perSecond {
				f.HubSpeedup = ratio(m.Figures[0].Median, f.Median)
			}
		}
		m.Figures = append(m.Figures, f)
	}
	r.Measurements = append(r.Measurements, m)
}

// ratio is 0, for none, where either figure is missing.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// Err lists the measurements that have no figure, each cause once.
func (r *Result) Err() error {
	var errs []error
	said := map[Figure]bool{}
	for _, m := range r.Measurements {
		for _, f := range m.Figures {
			if f.Error != "" && !said[f] {
				said[f] = true
				errs = append(errs, fmt.Errorf("%s, on %s: %s", m.title(), f.Role, f.Error))
			}
		}
	}
	return errors.Join(errs...)
}

func (m Measurement) title() string {
	switch {
	case m.Events > 0:
		return fmt.Sprintf("%s at %d events", m.Name, m.Events)
	case m.Waiters > 0:
		return fmt.Sprintf("%s to %d waiting", m.Name, m.Waiters)
	}
	return m.Name
}

// WriteTable prints the result for people.
func (r *Result) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, h := range r.Hubs {
		fmt.Fprintf(table, "%s\t%s\n", h.Role, strings.TrimSpace(h.URL+"  "+h.Implementation))
	}
	fmt.Fprintf(table, "load\t%s; %d-byte events, %d connections, %d rounds\n\n",
		r.Machine, eventBytes, r.Settings.Connections, r.Settings.Rounds)
	fmt.Fprintln(table, "measurement\ton\tmedian\trange\tsamples\tratios")
	for _, m := range r.Measurements {
		title := m.title()
		for _, f := range m.Figures {
			if f.Error != "" {
				fmt.Fprintf(table, "%s\t%s\tfailed\t\t\t\n", title, f.Role)
			} else {
				fmt.Fprintf(table, "%s\t%s\t%s %s\t%s to %s\t%d\t%s\n",
					title, f.Role, rounded(f.Median), m.Unit, rounded(f.Min), rounded(f.Max), f.Samples, r.ratios(f))
			}
			title = ""
		}
	}
	return table.Flush()
}

func (r *Result) ratios(f Figure) string {
	var ratios []string
	if f.Growth > 0 {
		ratios = append(ratios, fmt.Sprintf("%sx the cost at %d", rounded(f.Growth), r.Settings.Sizes[0]))
	}
	if f.HubSpeedup > 0 {
		ratios = append(ratios, fmt.Sprintf("hub is %sx as fast", rounded(f.HubSpeedup)))
	}
	return strings.Join(ratios, "; ")
}

// rounded keeps three digits, and all those before the point.
func rounded(x float64) string {
	if x <= 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Floor(math.Log10(x)))), 64)
}
