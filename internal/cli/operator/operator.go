// Package operator keeps the token that `wake hub` makes for itself, where the other commands find it.
package operator

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/wakespec/wakespec/internal/userfile"
)

const format = 1

// savedToken is the token that `wake hub` made for itself, with the one URL that it may be sent to.
type savedToken struct {
	Format int    `json:"format"`
	URL    string `json:"url"`
	Token  string `json:"token"`
}

// tokenFile returns where the token of the hub at hubURL is saved, and the hub's URL by its address.
// Only a hub on this machine has such a file.
func tokenFile(hubURL string) (path, exactURL string, err error) {
	u, err := url.Parse(hubURL)
	if err != nil || u.Path != "" || u.RawQuery != "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return "", "", fs.ErrNotExist
	}
	if strings.EqualFold(u.Hostname(), "localhost") {
		u.Host = "127.0.0.1:" + u.Port()
	}
	address, err := netip.ParseAddrPort(u.Host)
	if err != nil || !address.Addr().IsLoopback() {
		return "", "", fs.ErrNotExist
	}
	dir, err := userfile.ConfigDir()
	if err != nil {
		return "", "", fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	name := strings.NewReplacer(":", "-", "[", "", "]", "").Replace(u.Scheme + ":" + address.String())
	return filepath.Join(dir, "hubs", name+".json"), u.Scheme + "://" + address.String(), nil
}

// Load returns the saved token of the hub at hubURL, if there is one, and the URL to use.
func Load(hubURL string) (useURL, token string, err error) {
	var data []byte
	path, exactURL, err := tokenFile(hubURL)
	if err == nil {
		data, err = userfile.Read(path, 64<<10)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return hubURL, "", nil
	} else if err != nil {
		return "", "", fmt.Errorf("read the saved operator token: %w", err)
	}
	var saved savedToken
	if json.Unmarshal(data, &saved) != nil || saved.Format != format || saved.URL != exactURL || saved.Token == "" {
		return "", "", fmt.Errorf("%s is not a token file that this version of wake can read; "+
			"remove it and start the hub again, or use --token", path)
	}
	return saved.URL, saved.Token, nil
}

// Ensure returns the saved token of the hub at hubURL, which it first makes if there is none.
func Ensure(hubURL string) (token, path string, err error) {
	path, exactURL, err := tokenFile(hubURL)
	if err != nil {
		return "", "", errors.New("a token is saved only for a hub that loopback reaches, " +
			"and where you have a configuration folder; give one with --token or WAKE_OPERATOR_TOKEN")
	}
	if _, token, err := Load(hubURL); err != nil || token != "" {
		return token, path, err
	}
	token = "wake_" + strings.ToLower(rand.Text()+rand.Text())
	return token, path, userfile.WritePrivateJSON(path, savedToken{format, exactURL, token})
}
