package runner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/callback"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/targetrig"
)

const (
	// hostedSince is the version of the standard that added hosted receivers.
	hostedSince = "0.2"
	// timeToConfigure is for a person who has to copy the variables and deploy.
	timeToConfigure   = 10 * time.Minute
	leastKey, mostKey = 16, 1024
	challengeInterval = 500 * time.Millisecond
	maxAnswerBytes    = 64 << 10
)

// Hosted is suite.HostedReceiver.
type Hosted struct {
	URL, Key  string
	Configure func(variables []string)
	Wait      time.Duration
}

func (c Config) withHostedDefaults() (Config, error) {
	c.Hosted.URL, c.Hosted.Key = strings.TrimSpace(c.Hosted.URL), strings.TrimSpace(c.Hosted.Key)
	receiver, err := url.Parse(c.Hosted.URL)
	switch {
	case err != nil || receiver.Scheme != "http" && receiver.Scheme != "https" || receiver.Host == "":
		return c, errors.New("--receiver-url is not an http:// or https:// URL")
	case receiver.User != nil || strings.Contains(c.Hosted.URL, "#"):
		return c, errors.New("--receiver-url has a user, a password or a fragment, which a push cannot carry")
	case c.hasHub() || len(c.Targets) > 0:
		return c, errors.New("--receiver-url tests a hosted receiver by itself, so leave out the other targets")
	case c.Parallel > 1:
		return c, errors.New("a hosted receiver has one subscription, so its checks run one at a time: " +
			"leave out --parallel")
	case c.Hosted.Wait < 0:
		return c, errors.New("--receiver-wait has to be above 0")
	case !isLoopback(receiver.Hostname()) && c.Callback.Listen == "":
		return c, errors.New("a receiver on another machine cannot reach the suite's hub on loopback: " +
			"give --callback-listen ADDR and, behind a tunnel or a proxy, --callback-url URL")
	}
	c.Parallel = 1
	host, _, _ := net.SplitHostPort(c.Callback.Listen)
	if c.Callback.Listen != "" && c.Callback.URL == "" && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return c, errors.New("--callback-listen has to be a host and a port, " +
			"unless --callback-url says at which URL the receiver reaches it")
	}
	if c.Hosted.Key == "" {
		c.Hosted.Key, c.Hosted.Wait = rand.Text(), cmp.Or(c.Hosted.Wait, timeToConfigure)
		return c, nil
	}
	c.Hosted.Wait = cmp.Or(c.Hosted.Wait, c.Slack)
	c.Callback.URL, err = c.lastingOrigin()
	return c, err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// lastingOrigin is the URL of the suite's listener where a key keeps the configuration the same from run to run.
func (c Config) lastingOrigin() (string, error) {
	_, port, _ := net.SplitHostPort(c.Callback.Listen)
	switch {
	case len(c.Hosted.Key) < leastKey || len(c.Hosted.Key) > mostKey:
		return "", fmt.Errorf("the receiver key has to be %d to %d bytes", leastKey, mostKey)
	case port == "" || port == "0":
		return "", errors.New("a receiver key needs --callback-listen with a fixed port, so that HUB_URL stays the same")
	case c.Callback.URL != "":
		return strings.TrimRight(strings.TrimSpace(c.Callback.URL), "/"), nil
	case c.Callback.Cert != nil:
		return "https://" + c.Callback.Listen, nil
	}
	return "http://" + c.Callback.Listen, nil
}

// env derives the receiver's configuration from the key. Receivers are deployed with it, so it must never change.
func (h Hosted) env(origin string) *check.HostedEnv {
	derive := func(purpose string) []byte {
		mac := hmac.New(sha256.New, []byte(h.Key))
		mac.Write([]byte("wakespec hosted receiver 1: " + purpose))
		return mac.Sum(nil)
	}
	// As for any receiver, the first bytes make a + and a / in the base64, and are no UTF-8.
	secret := append([]byte{0xfb, 0xff, 0xfe, 0x00}, derive("secret")[:28]...)
	return &check.HostedEnv{URL: h.URL, Origin: origin, Name: fmt.Sprintf("%x", derive("path")[:12]),
		Subscription: fmt.Sprintf("sub_%x", derive("subscription")[:8]),
		Token:        fmt.Sprintf("tok_%x", derive("token")[:16]),
		Secret:       "whsec_" + base64.StdEncoding.EncodeToString(secret)}
}

func variablesOf(env *check.HostedEnv) []string {
	return []string{"HUB_URL=" + env.HubURL(), "SUB_ID=" + env.Subscription,
		"WAKE_TOKEN=" + env.Token, "WAKE_SECRET=" + env.Secret}
}

// HostedVariables is suite.Config.HostedVariables.
func HostedVariables(config Config) ([]string, error) {
	if config.Hosted.URL == "" || strings.TrimSpace(config.Hosted.Key) == "" {
		return nil, errors.New("the configuration is known before a run only with --receiver-url and a receiver key")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	return variablesOf(config.Hosted.env(config.Callback.URL)), nil
}

// meetHosted opens the address of the scripted hubs, says what to configure, and waits until that has been done.
func (r *run) meetHosted(ctx context.Context) (err error) {
	if r.callback, err = callback.Listen(r.Callback); err != nil {
		return err
	}
	r.hosted = r.Hosted.env(r.callback.URL())
	r.callback.HandleAs(r.hosted.Name, targetrig.IdleHub(r.hosted))
	// Some platforms guard a function with a key in its query.
	_, query, _ := strings.Cut(r.Hosted.URL, "?")
	r.secrets.Add(r.Hosted.Key, r.hosted.Token, r.hosted.Secret, strings.TrimPrefix(r.hosted.Secret, "whsec_"), query)
	r.note("The receiver is hosted: it was reached by URL alone, and its runs were seen as reads and acks. " +
		"The requirements that need the same machine do not apply, so this report says nothing of them.")
	if r.Hosted.Configure != nil {
		r.Hosted.Configure(variablesOf(r.hosted))
	}
	return r.awaitHosted(ctx)
}

// awaitHosted takes an echoed challenge for a sign that the receiver has the configuration.
// One that only ever answers otherwise is tested all the same, since that may be its fault.
func (r *run) awaitHosted(ctx context.Context) error {
	for deadline := time.Now().Add(r.Hosted.Wait); ; {
		confirmed, err := r.challengeHosted(ctx)
		switch late := time.Now().After(deadline); {
		case confirmed:
			return nil
		case ctx.Err() != nil:
			return errors.New("interrupted while waiting for the receiver")
		case late && err != nil:
			return fmt.Errorf("%s did not answer within %v (--receiver-wait): %w", r.Hosted.URL, r.Hosted.Wait, err)
		case late:
			r.note("The receiver confirmed no challenge within %v, so it may lack its configuration.", r.Hosted.Wait)
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(challengeInterval):
		}
	}
}

func (r *run) challengeHosted(ctx context.Context) (confirmed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Slack)
	defer cancel()
	challenge := rand.Text()
	target := check.ChallengeURL(r.hosted.URL, r.hosted.HubURL(), challenge)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return false, err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, Proxy: http.ProxyFromEnvironment}).RoundTrip(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	return resp.StatusCode/100 == 2 && bytes.Contains(body, []byte(challenge)), err
}
