package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite"
)

const maxPEMBytes = 1 << 20

// connectionFlags say how to reach a hub.
type connectionFlags struct {
	flags                         *pflag.FlagSet
	url, token                    string
	headers                       []string
	caCert, clientCert, clientKey string
}

func addConnectionFlags(flags *pflag.FlagSet) *connectionFlags {
	c := &connectionFlags{flags: flags}
	flags.StringVar(&c.url, "hub", "", "the hub's base `URL` (or HUB_URL)")
	flags.StringVar(&c.token, "token", "", "the operator's `TOKEN` (or WAKE_TOKEN)")
	flags.StringArrayVar(&c.headers, "header", nil, "send a `'Name: value'` header with every request; may be repeated")
	flags.StringVar(&c.caCert, "ca-cert", "", "trust the CA in this PEM `FILE`")
	flags.StringVar(&c.clientCert, "client-cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&c.clientKey, "client-key", "", "the certificate's key, if it is in another PEM `FILE`")
	return c
}

func (c *connectionFlags) hub() (suite.Hub, error) {
	hub := suite.Hub{URL: cmp.Or(c.url, os.Getenv("HUB_URL")), Headers: http.Header{}}
	hub.Token = cmp.Or(c.token, os.Getenv("WAKE_TOKEN"))
	// An unset variable in a CI script would otherwise test the built-in reference, and pass.
	if err := cmdline.RefuseEmpty(c.flags, "hub"); err != nil {
		return hub, err
	}
	for _, header := range c.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return hub, errors.New("a --header has no colon; write it as 'Name: value'")
		}
		hub.Headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	err := errors.Join(readPEM("--ca-cert", c.caCert, &hub.CACert),
		readPEM("--client-cert", c.clientCert, &hub.ClientCert),
		readPEM("--client-key", c.clientKey, &hub.ClientKey))
	if hub.ClientKey == nil {
		hub.ClientKey = hub.ClientCert
	}
	return hub, err
}

func readPEM(flag, path string, into *[]byte) (err error) {
	if path == "" {
		return nil
	}
	if *into, err = userfile.Read(path, maxPEMBytes); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
