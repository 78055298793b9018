package wake

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/client"
)

const defaultListen = "127.0.0.1:7777"

// hubFlags are the --hub and --token flags of every command that calls a hub.
type hubFlags struct{ url, token string }

// addHubFlags adds the flags to cmd and its subcommands.
func addHubFlags(cmd *cobra.Command) *hubFlags {
	f := &hubFlags{}
	cmd.PersistentFlags().StringVar(&f.url, "hub", "", "the hub's base `URL` (default $HUB_URL, or http://"+defaultListen+")")
	cmd.PersistentFlags().StringVar(&f.token, "token", "", "bearer `token` (default $WAKE_TOKEN, or the one that a hub on this machine saved)")
	return f
}

// flagOrEnv returns the flag's value, or else the variable's. Reading it this late keeps secrets out of --help.
func flagOrEnv(flag, variable string) string {
	return strings.TrimSpace(cmp.Or(flag, os.Getenv(variable)))
}

func (f *hubFlags) hubURL() string {
	return strings.TrimRight(cmp.Or(flagOrEnv(f.url, "HUB_URL"), "http://"+defaultListen), "/")
}

func (f *hubFlags) givenToken() string { return flagOrEnv(f.token, "WAKE_TOKEN") }

// resolve returns the hub's URL and the token for it, which is empty if none was given or saved.
func (f *hubFlags) resolve() (hubURL, token string, err error) {
	if hubURL, token = f.hubURL(), f.givenToken(); token != "" {
		return hubURL, token, nil
	}
	saved, err := loadOperator(hubURL)
	if err != nil || saved.Token == "" {
		return hubURL, "", err
	}
	return saved.URL, saved.Token, nil
}

func (f *hubFlags) hasToken() bool {
	_, token, _ := f.resolve()
	return token != ""
}

// client returns a client for the chosen hub.
func (f *hubFlags) client() (*client.Client, error) {
	hubURL, token, err := f.resolve()
	if err != nil {
		return nil, err
	}
	return client.New(hubURL, token)
}

// explain adds the remedy to the errors that a first try runs into.
func explain(err error) string {
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return err.Error() + "\nGive a token that this hub knows with --token or WAKE_TOKEN."
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return err.Error() + "\nStart a hub with `wake hub`, or name one with --hub or HUB_URL."
	}
	return err.Error()
}
