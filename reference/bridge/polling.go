package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

const (
	stateFormat           = 1
	maxStateBytes         = 512 << 20
	fetchTimeout          = time.Minute
	longestBackoff        = time.Hour
	longestOfflineBackoff = 5 * time.Minute // such a try costs no server anything, and a laptop comes back
	longestAskedPause     = 24 * time.Hour  // so that a mistaken Retry-After cannot stop a bridge for good
	userAgent             = "wakespec-bridge/" + version.Release
)

// Polling says how often a bridge asks its source, and where it keeps its place.
type Polling struct {
	Interval  time.Duration
	Once      bool // poll one time and return what went wrong, for cron
	StateFile string
}

// backoff is the pause after a poll that ended with err, given the pause before it.
func (p Polling) backoff(previous time.Duration, err error) time.Duration {
	if err == nil {
		return p.Interval
	}
	longest := longestBackoff
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		longest = longestOfflineBackoff
	}
	return max(p.Interval, min(2*max(previous, p.Interval), longest))
}

var sleep = delay.Sleep

// A stateFile holds one bridge's place in one source, and is locked while the bridge runs.
type stateFile[T any] struct {
	Format int    `json:"format"`
	Origin string `json:"origin"` // a digest of the source's URL, which may hold a secret
	State  T      `json:"state"`

	path string
	lock *flock.Flock
}

func openState[T any](p Polling, sourceURL string) (*stateFile[T], error) {
	if p.Interval <= 0 && !p.Once {
		return nil, errors.New("the interval must be above 0")
	}
	if p.StateFile == "" {
		return nil, errors.New("a bridge that polls needs a state file")
	}
	if err := os.MkdirAll(filepath.Dir(p.StateFile), 0o700); err != nil {
		return nil, err
	}
	f := &stateFile[T]{path: p.StateFile, lock: flock.New(p.StateFile + ".lock")}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", f.path, err)
	} else if !locked {
		return nil, fmt.Errorf("another bridge is running with the state file %s", f.path)
	}
	if err := f.load(digest(sourceURL)); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *stateFile[T]) load(origin string) error {
	data, err := userfile.Read(f.path, maxStateBytes)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		f.Format, f.Origin = stateFormat, origin
		return f.save()
	} else if err != nil {
		return err
	}
	err = json.Unmarshal(data, f)
	switch {
	case f.Format > stateFormat:
		return fmt.Errorf("%s has format %d, from a newer release; this one reads format %d", f.path, f.Format, stateFormat)
	case err != nil || f.Format != stateFormat:
		return fmt.Errorf("%s is damaged or is no state file of a bridge; restore it, or remove it to start afresh", f.path)
	case f.Origin != origin:
		return fmt.Errorf("%s is the state of a bridge with another source or other settings; "+
			"give each a file of its own", f.path)
	}
	return nil
}

func (f *stateFile[T]) save() error {
	data := append(toJSON(f), '\n')
	if len(data) > maxStateBytes {
		return fmt.Errorf("%s would grow beyond the limit of %d MiB", f.path, maxStateBytes>>20)
	}
	return userfile.Write(f.path, data, 0o600)
}

func (f *stateFile[T]) close() { _ = f.lock.Close() }

func parseHTTPURL(what, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%s must start with https:// or http:// and name a host", what)
	}
	return u, nil
}

type fetched struct {
	*http.Response
	body []byte
}

// fetch gets a whole answer of at most limit bytes. Its errors leave out the URL, which may hold a secret.
func fetch(ctx context.Context, target string, header http.Header, limit int, mayFollow func(*url.URL) error) (fetched, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return fetched{}, errors.New("the URL is malformed")
	}
	request.Header = header
	header.Set("User-Agent", userAgent)
	web := http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 10 {
			return errors.New("more than 10 redirects")
		}
		next.Header.Del("Referer")
		return mayFollow(next.URL)
	}}
	response, err := web.Do(request)
	if err != nil {
		return fetched{}, errors.Unwrap(err) // always a *url.Error
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	if err == nil && len(body) > limit {
		err = fmt.Errorf("the answer is larger than the limit of %d MiB", limit>>20)
	}
	return fetched{response, body}, err
}
