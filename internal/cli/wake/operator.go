package wake

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakespec/wakespec/internal/userfile"
)

const operatorFormat = 1

// savedOperator is the token that `wake hub` made for itself, with the one URL that it may be sent to.
type savedOperator struct {
	Format int    `json:"format"`
	URL    string `json:"url"`
	Token  string `json:"token"`
}

// configDir is the folder of wake's own settings.
func configDir() (string, error) {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		var err error
		if dir, err = os.UserConfigDir(); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "wake"), nil
}

// operatorFile returns where the token of the hub at hubURL is saved, and the hub's URL by its address.
// Only a hub on this machine has such a file.
func operatorFile(hubURL string) (path, exactURL string, err error) {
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
	dir, err := configDir()
	if err != nil {
		return "", "", fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	name := strings.NewReplacer(":", "-", "[", "", "]", "").Replace(u.Scheme + ":" + address.String())
	return filepath.Join(dir, "hubs", name+".json"), u.Scheme + "://" + address.String(), nil
}

// loadOperator returns the saved token of the hub at hubURL, or the zero value if there is none.
func loadOperator(hubURL string) (savedOperator, error) {
	var data []byte
	path, exactURL, err := operatorFile(hubURL)
	if err == nil {
		data, err = userfile.Read(path, 64<<10)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return savedOperator{}, nil
	} else if err != nil {
		return savedOperator{}, fmt.Errorf("read the saved operator token: %w", err)
	}
	var saved savedOperator
	if json.Unmarshal(data, &saved) != nil || saved.Format != operatorFormat || saved.URL != exactURL || saved.Token == "" {
		return savedOperator{}, fmt.Errorf("%s is not a token file that this version of wake can read; remove it and start the hub again, or use --token", path)
	}
	return saved, nil
}

// ensureOperator returns the saved token of the hub at hubURL, which it first makes if there is none.
func ensureOperator(hubURL string) (token, path string, err error) {
	path, exactURL, err := operatorFile(hubURL)
	if err != nil {
		return "", "", errors.New("a token is saved only for a hub that loopback reaches, and where you have a configuration folder; give one with --token or WAKE_OPERATOR_TOKEN")
	}
	saved, err := loadOperator(hubURL)
	if err != nil || saved.Token != "" {
		return saved.Token, path, err
	}
	saved = savedOperator{Format: operatorFormat, URL: exactURL, Token: "wake_" + strings.ToLower(rand.Text()+rand.Text())}
	data, err := json.MarshalIndent(saved, "", "  ")
	if err == nil {
		err = userfile.Write(path, append(data, '\n'), 0o600)
	}
	return saved.Token, path, err
}
