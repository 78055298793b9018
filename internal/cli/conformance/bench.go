package conformance

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite/bench"
)

type benchOptions struct {
	config              bench.Config
	roundTime, fillTime time.Duration
	json                string
}

func benchCommand() *cobra.Command {
	o := &benchOptions{config: bench.Config{Settings: bench.Defaults()}}
	cmd := &cobra.Command{Use: "bench --hub URL [--vs URL]", Args: cobra.NoArgs}
	flags, c := cmd.Flags(), &o.config
	connection := addConnectionFlags(flags)
	flags.StringVar(&c.Vs.URL, "vs", "",
		"the base `URL` of a hub to compare with; it gets --ca-cert, but no credential of --hub")
	flags.StringVar(&c.Vs.Token, "vs-token", "", "that hub's operator `TOKEN` (or WAKE_VS_TOKEN)")
	flags.StringSliceVar(&c.Measure, "measure", c.Measure, "take only these `MEASUREMENTS`")
	flags.IntSliceVar(&c.Sizes, "sizes", c.Sizes, "the `NUMBERS` of events at which to measure the log, rising")
	flags.IntSliceVar(&c.Waiters, "waiters", c.Waiters, "the `NUMBERS` of waiters to ping")
	flags.IntVar(&c.Connections, "connections", c.Connections, "emit on `N` connections at once")
	flags.IntVar(&c.Rounds, "rounds", c.Rounds, "give each hub `N` turns at each measurement")
	flags.IntVar(&c.Emits, "emits", c.Emits, "end a round after `N` emits")
	flags.DurationVar(&o.roundTime, "round-time", time.Duration(c.RoundS)*time.Second, "end a round after this `TIME`")
	flags.DurationVar(&o.fillTime, "fill-time", time.Duration(c.FillS)*time.Second,
		"give up filling the log to a size after this `TIME`")
	flags.StringVar(&o.json, "json", "",
		"write the figures to `FILE`, or with - to standard output in place of the table")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if c.Hub, err = connection.hub(); err != nil {
			return err
		}
		return o.run(cmd)
	}
	return cmd
}

func (o *benchOptions) run(cmd *cobra.Command) error {
	config := o.config
	config.RoundS, config.FillS, config.Progress = o.roundTime.Seconds(), o.fillTime.Seconds(), cmd.ErrOrStderr()
	config.Vs.Token, config.Vs.CACert = cmp.Or(config.Vs.Token, os.Getenv("WAKE_VS_TOKEN")), config.Hub.CACert
	switch err := config.Validate(); {
	case config.Hub.URL == "":
		return errors.New("name the hub to measure with --hub")
	case cmd.Flags().Changed("vs") && config.Vs.URL == "":
		return errors.New("--vs is empty")
	case err != nil:
		return err
	}
	fmt.Fprintln(config.Progress,
		"warning: this fills the log with events that cannot be removed; never run it on a hub that is in use")
	if slices.Contains(config.Measure, "emit") {
		url, stop, err := startBaseline(cmd.Context())
		if err != nil {
			return fmt.Errorf("start the baseline: %w", err)
		}
		defer stop()
		config.Baseline = url
	}
	result, err := bench.Run(cmd.Context(), config)
	if err != nil {
		return err
	}
	return errors.Join(o.write(cmd.OutOrStdout(), result), result.Err())
}

func (o *benchOptions) write(stdout io.Writer, result *bench.Result) error {
	switch o.json {
	case standardOutput:
		return printJSON(stdout, result)
	case "":
		return result.WriteTable(stdout)
	}
	return errors.Join(result.WriteTable(stdout), userfile.WriteJSON(o.json, result, 0o644))
}

const baselineArgument = "bench-baseline"

// startBaseline serves the baseline from a process of its own, as a hub is served.
func startBaseline(ctx context.Context) (url string, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	child := exec.CommandContext(ctx, self, baselineArgument)
	stdin, stdinErr := child.StdinPipe()
	stdout, stdoutErr := child.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return "", nil, err
	}
	if err := child.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { stdin.Close(); _ = child.Wait() }
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		stop()
		return "", nil, err
	}
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on ")), stop, nil
}

func baselineCommand() *cobra.Command {
	return &cobra.Command{
		Use:    baselineArgument,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url, stop, err := references.Serve(http.HandlerFunc(bench.DoNothing))
			if err != nil {
				return err
			}
			defer stop()
			fmt.Fprintln(cmd.OutOrStdout(), "listening on", url)
			_, err = io.Copy(io.Discard, cmd.InOrStdin())
			return err
		},
	}
}
