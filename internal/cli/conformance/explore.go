package conformance

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/explore"
)

func exploreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "explore", Args: cobra.NoArgs}
	var config explore.Config
	flags := cmd.Flags()
	flags.SortFlags = false
	connection := addConnectionFlags(flags)
	flags.Int64Var(&config.Seed, "seed", 0, "begin with the trial of seed `N` (default: a new seed)")
	flags.DurationVar(&config.Duration, "duration", explore.DefaultDuration, "how long to search")
	flags.DurationVar(&config.Shrink, "shrink", explore.DefaultShrink, "how long, at most, to shorten a finding")
	flags.IntVar(&config.Parallel, "parallel", explore.DefaultParallel, "run `N` trials at once")
	flags.DurationVar(&config.Slack, "slack", suite.DefaultSlack, "how long an answer may take")
	flags.BoolVar(&config.TestClock, "test-clock", false,
		"also move the hub's test clock, by years in all and for all its clients")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Duration <= 0 || config.Parallel <= 0 || config.Slack <= 0 {
			return errors.New("--duration, --parallel and --slack have to be above 0")
		} else if config.Shrink == 0 {
			config.Shrink = -1 // the library reads 0 as its default
		}
		if config.Hub, err = connection.hub(); err != nil {
			return err
		}
		subject := hubWord(config.Hub.URL)
		if config.Hub.URL == "" {
			url, token, stop, err := references.StartHub()
			if err != nil {
				return err
			}
			defer stop()
			config.Hub = suite.Hub{URL: url, Token: token}
			subject = "the built-in reference hub"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Exploring %s for %v\n", textsafe.Line(subject), config.Duration)
		result, err := explore.Run(cmd.Context(), config)
		if err != nil {
			return err
		}
		if result.Finding != nil {
			printFinding(cmd, connection, config, result.Finding)
			return failed
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(),
			"Nothing found in %d sequences and %d concurrent histories: %d requests, profiles %v, seed %d.\n",
			result.Sequences, result.Histories, result.Requests, result.Profiles, result.Seed)
		return err
	}
	return cmd
}

// printFinding writes a script, so all else is a comment.
func printFinding(cmd *cobra.Command, connection *connectionFlags, config explore.Config, f *explore.Finding) {
	out := cmd.OutOrStdout()
	if f.Concurrent {
		comment(out, "The hub departs from the standard under concurrent requests: %d of them, shrunk from %d.",
			f.Requests, f.RequestsBefore)
		comment(out, "Their times show which overlapped; run one by one, they may well pass.")
	} else {
		comment(out, "The hub departs from the standard in the last of these %d requests, shrunk from %d.",
			f.Requests, f.RequestsBefore)
	}
	if requirement, ok := spec.Embedded().Requirement(f.Requirement); ok {
		comment(out, "%s", display.Wrap(requirement.ID+": "+requirement.Text, 100))
	}
	again := fmt.Sprintf("%s --seed %d", commandLine(cmd), f.Seed)
	if config.TestClock {
		again += " --test-clock"
	}
	comment(out, "  expected: %s\n  actual:   %s\nTo find it again: %s", f.Expected, f.Actual, again)
	hubURL := strings.TrimRight(strings.TrimSpace(config.Hub.URL), "/")
	fmt.Fprintf(out, "\nHUB_URL=%s\n%s", hubWord(hubURL), f.Script(curlCommand(connection)))
}

func comment(out io.Writer, format string, args ...any) {
	for line := range strings.Lines(textsafe.Lines(fmt.Sprintf(format, args...))) {
		fmt.Fprintln(out, "#", strings.TrimSuffix(line, "\n"))
	}
}

// curlCommand reaches the hub as the flags do, with a shell variable for the value of each header.
func curlCommand(c *connectionFlags) string {
	words := append([]string{"curl", "-sS"}, flagWords(c.flags.Lookup("header"), "")...)
	for _, file := range [][2]string{{"--cacert", c.caCert}, {"--cert", c.clientCert}, {"--key", c.clientKey}} {
		if file[1] != "" {
			words = append(words, file[0], textsafe.ShellWord(file[1]))
		}
	}
	return strings.Join(words, " ")
}
