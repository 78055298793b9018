package suite

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// The defaults of a Config.
const (
	DefaultParallel = 64
	DefaultSlack    = 10 * time.Second
)

// Config says what to test and how. Give a hub, wake targets, or both; every other member has a default.
type Config struct {
	Hub Hub
	// Start is a shell command that runs the hub in the foreground. Without Hub.URL it has to print "listening on <URL>".
	Start string
	// Restart is a shell command that kills, with SIGKILL, a hub that something else supervises.
	Restart  string
	Callback Callback
	// SoakFile is the state that StartSoak left; the run then verifies it.
	SoakFile string
	// Targets holds the shell command of each wake target, by its profile.
	Targets map[spec.Profile]string

	// Profiles defaults to those that the hub claims and those of the targets; durability needs Start or Restart.
	Profiles []spec.Profile
	// Focus is a regular expression. Only checks whose id, or whose requirement's id, it matches are run.
	Focus string
	// Long adds the checks that take up to a minute.
	Long bool

	Parallel int
	// Slack is the deadline for anything that has to happen eventually. It costs time only on failure.
	Slack time.Duration
	// Seed 0 picks one at random.
	Seed int64
	// Repeat runs every check this often, and reports those whose results differ.
	Repeat int
	// FailFast leaves the remaining checks unrun after the first failure.
	FailFast bool
	// Spec replaces the embedded standard.
	Spec *spec.Spec

	// Implementation overrides what the hub says of itself.
	Implementation report.Implementation
	// Command is the command line that reproduces the run, less its secrets, its seed and its focus.
	Command string
	// Progress is called, never twice at once, as each check ends.
	Progress func(done, total int, id string)
}

// Hub says how to reach a hub.
type Hub struct {
	// URL is the base URL. A user and password in it are sent as basic authentication.
	URL string
	// Token is the operator's.
	Token   string
	Headers http.Header
	// CACert, ClientCert and ClientKey are PEM.
	CACert, ClientCert, ClientKey []byte
}

// Callback says how a hub reaches the suite's listener for pushes. The zero value is a free port on loopback.
type Callback struct {
	Listen string
	// URL is the listener's address as the hub sees it.
	URL string
	// Cert and Key are PEM, and turn on TLS.
	Cert, Key []byte
}

func (c Config) hasHub() bool { return c.Hub.URL != "" || c.Start != "" }

// settled returns the configuration with its defaults filled in, or what is wrong with it.
func (c Config) settled() (Config, error) {
	c.Parallel, c.Slack, c.Repeat = cmp.Or(c.Parallel, DefaultParallel), cmp.Or(c.Slack, DefaultSlack), cmp.Or(c.Repeat, 1)
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31))
	if c.Spec == nil {
		c.Spec = spec.Embedded()
	}
	switch {
	case !c.hasHub() && len(c.Targets) == 0:
		return c, errors.New("nothing to test: give a hub or a wake target")
	case c.Parallel < 1 || c.Parallel > 1024:
		return c, fmt.Errorf("--parallel is %d; use 1 to 1024", c.Parallel)
	case c.Slack < 0 || c.Slack > time.Hour:
		return c, fmt.Errorf("--slack is %v; use more than 0 and at most 1h", c.Slack)
	case c.Repeat < 1 || c.Repeat > 1000:
		return c, fmt.Errorf("--repeat is %d; use 1 to 1000", c.Repeat)
	case c.Start != "" && c.Restart != "":
		return c, errors.New("give --start or --restart, not both")
	case c.Restart != "" && c.Hub.URL == "":
		return c, errors.New("--restart needs --hub")
	}
	if c.Callback.URL != "" {
		if c.Callback.Listen == "" {
			return c, errors.New("--callback-url needs --callback-listen, the address that it leads to")
		}
		if _, err := parseBaseURL("--callback-url", c.Callback.URL); err != nil {
			return c, err
		}
	}
	for profile, command := range c.Targets {
		if !profile.Target() || strings.TrimSpace(command) == "" {
			return c, fmt.Errorf("the target %q needs to be a watcher, receiver or agent, with a command", profile)
		}
	}
	return c, nil
}

// env returns the hub as the checks see it, and the secrets that were in its URL.
func (h Hub) env() (check.HubEnv, []string, error) {
	env := check.HubEnv{Token: strings.TrimSpace(h.Token), Headers: http.Header{}, CACert: h.CACert, ClientCert: h.ClientCert, ClientKey: h.ClientKey}
	if !httpguts.ValidHeaderFieldValue(env.Token) {
		return env, nil, errors.New("the token holds a character that no HTTP header can carry")
	}
	for name, values := range h.Headers {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return env, nil, fmt.Errorf("the header %q has a name or value that HTTP does not allow", name)
			}
			env.Headers.Add(name, value)
		}
	}
	var secrets []string
	if h.URL != "" {
		base, err := parseBaseURL("the hub's URL", h.URL)
		if err != nil {
			return env, nil, err
		}
		if base.User != nil {
			password, _ := base.User.Password()
			secrets = []string{base.User.String(), cmp.Or(password, base.User.Username())}
			env.Headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(base.User.Username()+":"+password)))
			base.User = nil
		}
		env.URL = strings.TrimRight(base.String(), "/")
	}
	return env, secrets, nil
}

// parseBaseURL never repeats the text in an error, since it may hold a password.
func parseBaseURL(what, text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "":
		return nil, fmt.Errorf("%s is not an http:// or https:// URL", what)
	case base.RawQuery != "" || base.ForceQuery || base.Fragment != "":
		return nil, fmt.Errorf("%s has a query or a fragment, which a base URL cannot; pass credentials with --token or --header", what)
	}
	return base, nil
}
