package runner

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// DefaultSlack is that of a Config.
const DefaultSlack = 10 * time.Second

// Config is suite.Config, which documents its members.
type Config struct {
	Hub                      Hub
	Callback                 callback.Config
	Start, Restart, SoakFile string
	Targets                  map[spec.Profile]string
	Hosted                   Hosted
	Profiles                 []spec.Profile
	Focus, Command           string
	SpecVersion              string
	Long, FailFast           bool
	Shared, Hostile          bool
	FillMiB                  int
	Rate                     float64
	Confirm                  func(warning string) bool
	Parallel, Repeat         int
	Slack                    time.Duration
	Seed                     int64
	Spec                     *spec.Spec
	Implementation           report.Implementation
	Progress                 func(done, total int, id string)
}

// Hub is suite.Hub.
type Hub struct {
	URL, Token                    string
	Headers                       http.Header
	CACert, ClientCert, ClientKey []byte
	SubscriberKey, EmitterKey     string
	TypePrefix                    string
}

func (c Config) hasHub() bool { return c.Hub.URL != "" || c.Start != "" }

func (c Config) hasTarget(p spec.Profile) bool {
	return c.Targets[p] != "" || p == spec.Receiver && c.Hosted.URL != ""
}

// withDefaults returns the configuration with its defaults filled in, or what is wrong with it.
func (c Config) withDefaults() (Config, error) {
	c.Slack = cmp.Or(c.Slack, DefaultSlack)
	c.Repeat = cmp.Or(c.Repeat, 1)
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31))
	if c.Spec == nil {
		c.Spec = spec.Embedded()
	}
	switch {
	case !c.hasHub() && len(c.Targets) == 0 && c.Hosted.URL == "":
		return c, errors.New("nothing to test: give a hub or a wake target")
	case c.SpecVersion != "" && !slices.Contains(c.Spec.Versions(), c.SpecVersion):
		return c, fmt.Errorf("--spec-version is %q; use one of %s", c.SpecVersion, strings.Join(c.Spec.Versions(), ", "))
	case c.Parallel < 0 || c.Parallel > 1024:
		return c, fmt.Errorf("--parallel is %d; use 1 to 1024", c.Parallel)
	case c.Slack < 0 || c.Slack > time.Hour:
		return c, fmt.Errorf("--slack is %v; use more than 0 and at most 1h", c.Slack)
	case c.Repeat < 1 || c.Repeat > 1000:
		return c, fmt.Errorf("--repeat is %d; use 1 to 1000", c.Repeat)
	case !(c.Rate >= 0 && c.Rate <= 1e6):
		return c, fmt.Errorf("--rate is %v; use more than 0 and at most 1000000", c.Rate)
	case c.Shared && c.Hostile:
		return c, errors.New("--shared never strains the hub, so leave out --hostile")
	case c.FillMiB < 0 || c.FillMiB > 4096:
		return c, fmt.Errorf("--fill is %d; use 1 to 4096, in MiB", c.FillMiB)
	case c.FillMiB > 0 && (c.Shared || c.Repeat > 1):
		return c, errors.New("--fill leaves the hub full, so it goes with neither --shared nor --repeat")
	case c.FillMiB > 0 && c.Hub.SubscriberKey != "":
		return c, errors.New("--fill leaves the hub full, so it needs the operator's token")
	case c.Shared && (c.Start != "" || c.Restart != ""):
		return c, errors.New("--shared never kills the hub, so leave out --start and --restart")
	case (c.Hub.SubscriberKey == "") != (c.Hub.EmitterKey == ""):
		return c, errors.New("give both --subscriber-key and --emitter-key, or the operator's token")
	case strings.ContainsAny(c.Hub.TypePrefix, ",*") || len(c.Hub.TypePrefix) > 64:
		return c, errors.New("--type-prefix has to be at most 64 bytes, with no comma or *")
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
			return c, fmt.Errorf("the target %q needs to be a watcher, receiver, agent, oneshot or effects, "+
				"with a command", profile)
		}
	}
	if slices.Contains(c.Profiles, spec.Effects) && c.Targets[spec.Effects] == "" && c.Targets[spec.Agent] != "" {
		c.Targets = maps.Clone(c.Targets)
		c.Targets[spec.Effects] = c.Targets[spec.Agent]
	}
	if c.Hosted.URL != "" {
		return c.withHostedDefaults()
	}
	return c, nil
}

// env returns the hub as the checks see it, and the secrets that were in its URL.
func (h Hub) env() (check.HubEnv, []string, error) {
	env := check.HubEnv{Token: strings.TrimSpace(h.Token), Headers: http.Header{},
		CACert: h.CACert, ClientCert: h.ClientCert, ClientKey: h.ClientKey}
	if h.SubscriberKey != "" {
		env.Token = strings.TrimSpace(h.SubscriberKey)
		env.Keys = &check.Keys{Emitter: strings.TrimSpace(h.EmitterKey)}
	}
	if !httpguts.ValidHeaderFieldValue(env.Token + strings.TrimSpace(h.EmitterKey)) {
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
			login := base.User.Username() + ":" + password
			env.Headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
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
		return nil, fmt.Errorf("%s has a query or a fragment, which a base URL cannot; "+
			"pass credentials with --token or --header", what)
	}
	return base, nil
}
