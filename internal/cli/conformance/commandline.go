package conformance

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakespec/wakespec/internal/textsafe"
)

// resultFlags are those that results depend on, besides the seed and the focus, which the suite adds.
var resultFlags = []string{"hub", "token", "header", "ca-cert", "client-cert", "client-key", "start", "restart",
	"callback-listen", "callback-url", "callback-cert", "callback-key", "soak", "watcher", "receiver", "agent",
	"profile", "long", "parallel", "slack", "repeat", "spec"}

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
	case "start", "restart":
		return []string{name, commandWord(flag.Value.String(), token)}
	case "long":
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
