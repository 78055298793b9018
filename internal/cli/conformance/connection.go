package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite"
)

const maxPEMBytes = 1 << 20

// connectionFlags say how to reach a hub.
type connectionFlags struct {
	flags                                 *pflag.FlagSet
	url, token                            string
	subscriberKey, emitterKey, typePrefix string
	headers                               []string
	caCert, clientCert, clientKey         string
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

func (c *connectionFlags) addSubscriberKey() {
	c.flags.StringVar(&c.subscriberKey, "subscriber-key", "",
		"use this subscriber `KEY` in place of the operator's token (or WAKE_SUBSCRIBER_KEY)")
}

func (c *connectionFlags) addKeys() {
	c.addSubscriberKey()
	c.flags.StringVar(&c.emitterKey, "emitter-key", "", "the emitter `KEY` that goes with it (or WAKE_EMITTER_KEY)")
	c.flags.StringVar(&c.typePrefix, "type-prefix", "",
		"the `TEXT` with which the types begin that those keys allow (default: what the subscriber key allows)")
}

// readKeys lets a flag win over the environment, and there the operator's token over keys.
func (c *connectionFlags) readKeys(hub *suite.Hub) error {
	given := c.subscriberKey != "" || c.emitterKey != ""
	if given && c.token != "" {
		return errors.New("give --token, or --subscriber-key and --emitter-key, but not both")
	}
	if c.flags.Lookup("subscriber-key") != nil && (given || hub.Token == "") {
		hub.SubscriberKey = cmp.Or(c.subscriberKey, os.Getenv("WAKE_SUBSCRIBER_KEY"))
		hub.EmitterKey = cmp.Or(c.emitterKey, os.Getenv("WAKE_EMITTER_KEY"))
	}
	hub.TypePrefix = strings.TrimSuffix(strings.TrimSpace(c.typePrefix), "*")
	return nil
}

func (c *connectionFlags) hub() (suite.Hub, error) {
	hub := suite.Hub{URL: cmp.Or(c.url, os.Getenv("HUB_URL")), Headers: http.Header{}}
	hub.Token = cmp.Or(c.token, os.Getenv("WAKE_TOKEN"))
	// An unset variable in a CI script would otherwise test the built-in reference, and pass.
	if err := cmdline.RefuseEmpty(c.flags, "hub", "subscriber-key", "emitter-key"); err != nil {
		return hub, err
	}
	for _, header := range c.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return hub, errors.New("a --header has no colon; write it as 'Name: value'")
		}
		hub.Headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	err := errors.Join(c.readKeys(&hub), readPEM("--ca-cert", c.caCert, &hub.CACert),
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

// resultFlags are those that results depend on, besides the seed and the focus, which the suite adds.
var resultFlags = []string{"hub", "token", "header", "ca-cert", "client-cert", "client-key", "start", "restart",
	"callback-listen", "callback-url", "callback-cert", "callback-key", "soak", "watcher", "receiver", "agent",
	"profile", "long", "parallel", "slack", "repeat", "spec", "subscriber-key", "emitter-key", "type-prefix",
	"shared", "hostile", "fill", "rate", "oneshot", "effects", "receiver-url", "receiver-wait", "spec-version"}

// commandLine returns the command that repeats a run, with a shell variable in place of each secret.
func commandLine(cmd *cobra.Command) string {
	words := []string{cmd.CommandPath()}
	if self, _ := os.Executable(); strings.Contains(self, "go-build") && !strings.HasSuffix(self, ".test") {
		words[0] = "go run ./cmd/" + words[0]
	}
	if hub := cmd.Flags().Lookup("hub"); hub != nil && !hub.Changed && os.Getenv("HUB_URL") != "" {
		words = append(words, "--hub", hubWord(os.Getenv("HUB_URL")))
	}
	token, _ := cmd.Flags().GetString("token") // not every command has one
	token = strings.TrimSpace(cmp.Or(token, os.Getenv("WAKE_TOKEN")))
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if slices.Contains(resultFlags, flag.Name) {
			words = append(words, flagWords(flag, token)...)
		}
	})
	return strings.Join(words, " ")
}

func flagWords(flag *pflag.Flag, token string) []string {
	name := "--" + flag.Name
	switch flag.Name {
	case "hub":
		return []string{name, hubWord(flag.Value.String())}
	case "token":
		return []string{name, `"$WAKE_TOKEN"`}
	case "subscriber-key":
		return []string{name, `"$WAKE_SUBSCRIBER_KEY"`}
	case "emitter-key":
		return []string{name, `"$WAKE_EMITTER_KEY"`}
	case "start", "restart":
		return []string{name, commandWord(flag.Value.String(), token)}
	case "long", "shared", "hostile":
		return []string{name + "=" + flag.Value.String()}
	case "profile":
		return []string{name, textsafe.ShellWord(strings.Join(flag.Value.(pflag.SliceValue).GetSlice(), ","))}
	case "header":
		var words []string
		for _, header := range flag.Value.(pflag.SliceValue).GetSlice() {
			field, _, _ := strings.Cut(header, ":")
			words = append(words, name, textsafe.ShellWord(field+": ")+`"$`+variableName(field)+`"`)
		}
		return words
	}
	return []string{name, textsafe.ShellWord(flag.Value.String())}
}

// commandWord quotes a command with a variable in place of the token,
// which would otherwise be hidden and so break the rerun.
func commandWord(command, token string) string {
	if len(token) < 4 { // too short to be hidden
		return textsafe.ShellWord(command)
	}
	parts := strings.Split(command, token)
	for i, part := range parts {
		if part != "" {
			parts[i] = textsafe.ShellWord(part)
		}
	}
	return strings.Join(parts, `"$WAKE_TOKEN"`)
}

func hubWord(text string) string {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.User != nil {
		return `"$HUB_URL"`
	}
	return textsafe.ShellWord(u.String())
}

func variableName(field string) string {
	return "HEADER_" + strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(strings.TrimSpace(field)))
}
