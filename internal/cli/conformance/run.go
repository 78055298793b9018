package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/focus"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// runFlags are shared by the commands that run checks.
type runFlags struct {
	config   *suite.Config
	profiles []string
	specDir  string
	rerun    string
	verbose  bool
	output   *outputFlags
}

func addRunFlags(cmd *cobra.Command, config *suite.Config) *runFlags {
	f := &runFlags{config: config}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&f.profiles, "profile", nil,
		"test only these `PROFILES`, separated by commas (default: all that the hub claims, or that of each target)")
	flags.Var(focus.Flag{Pattern: &config.Focus}, "focus",
		"run only the checks whose id, or whose requirement's id, matches this `REGEX`; may be repeated")
	flags.StringVar(&f.rerun, "rerun", "", "run only the checks that did not pass in this JSON `REPORT`")
	cmd.MarkFlagsMutuallyExclusive("focus", "rerun")
	flags.BoolVar(&config.Long, "long", false, "add the checks that take up to two minutes")
	flags.IntVar(&config.Parallel, "parallel", suite.DefaultParallel,
		"run up to `N` checks at once; unless it is given, no more than suit the machine")
	flags.DurationVar(&config.Slack, "slack", suite.DefaultSlack,
		"how long to wait for what has to happen eventually; it costs time only on failure")
	flags.Int64Var(&config.Seed, "seed", 0, "seed the checks' random choices with `N` (default: a new seed)")
	flags.IntVar(&config.Repeat, "repeat", 1, "run every check `N` times, and report those whose results differ")
	flags.BoolVar(&config.FailFast, "fail-fast", false, "stop at the first failure")
	flags.StringVar(&config.SpecVersion, "spec-version", "", "test this `VERSION` of the standard "+
		"(default: the newest that the hub states, or the oldest that has the targets' profiles)")
	flags.StringVar(&f.specDir, "spec", "", "test against the working copy of the standard in `DIR`")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "list every check")
	f.output = addOutputFlags(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error { return f.output.openForRun(config.SoakFile, f.rerun) }
	return f
}

// complete turns the flags into a configuration. It refuses a zero that the library would read as a default.
func (f *runFlags) complete(cmd *cobra.Command) (err error) {
	switch {
	case f.config.Parallel == 0 || f.config.Repeat == 0 || f.config.Slack == 0:
		return errors.New("--parallel, --repeat and --slack have to be above 0")
	case cmd.Flags().Changed("profile") && len(f.profiles) == 0:
		return errors.New("--profile is empty")
	}
	if !cmd.Flags().Changed("parallel") {
		f.config.Parallel = 0
	}
	if err := cmdline.RefuseEmpty(cmd.Flags(), "spec", "spec-version", "rerun"); err != nil {
		return err
	}
	if f.rerun != "" {
		if err := narrowToRerun(f.config, f.rerun, cmd.Flags()); err != nil {
			return fmt.Errorf("--rerun: %w", err)
		}
	}
	for _, name := range f.profiles {
		f.config.Profiles = append(f.config.Profiles, spec.Profile(strings.TrimSpace(name)))
	}
	if f.specDir != "" {
		if f.config.Spec, err = spec.Load(os.DirFS(f.specDir)); err != nil {
			return fmt.Errorf("--spec %s: %w", f.specDir, err)
		}
	}
	f.config.Command = cmp.Or(f.config.Command, commandLine(cmd))
	return nil
}

// run runs the checks, shows and writes the report, and returns the exit status.
func (f *runFlags) run(cmd *cobra.Command) error {
	if err := f.complete(cmd); err != nil {
		return err
	}
	f.config.Implementation = f.output.implementation
	f.config.Confirm = func(warning string) bool { return display.Confirm(os.Stdin, cmd.ErrOrStderr(), warning) }
	screen := display.NewTerminal(f.output.terminal(cmd))
	f.config.Progress = screen.Progress
	result, err := suite.Run(cmd.Context(), *f.config)
	screen.ClearProgress()
	if err != nil {
		return err
	}
	// Behind `| head`, the default would end the program before it has written its files.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	screen.Report(result, f.verbose)
	return f.output.finish(cmd, result)
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run", Args: cobra.NoArgs}
	flags := cmd.Flags()
	connection := addConnectionFlags(flags)
	connection.addKeys()
	var config suite.Config
	flags.BoolVar(&config.Shared, "shared", false,
		"run only the checks that can wake nobody else, and cannot strain the hub or move its clock")
	flags.BoolVar(&config.Hostile, "hostile", false,
		"also send requests that are made to take the hub down; one that fails may need a restart")
	flags.IntVar(&config.FillMiB, "fill", 0,
		"in the end, fill the hub in several ways, each with up to `MIB`, and see that it loses nothing; it stays full")
	flags.Float64Var(&config.Rate, "rate", 0,
		"send at most `N` requests a second (default: slow down if the hub refuses many)")
	flags.StringVar(&config.Start, "start", "",
		"run the hub with this shell `CMD`; without --hub it has to print \"listening on <URL>\"")
	flags.StringVar(&config.Restart, "restart", "",
		"a shell `CMD` that kills, with SIGKILL, a hub that something else supervises")
	readCallback := addCallbackFlags(flags, &config.Callback, "the hub's pushes", "the hub")
	flags.StringVar(&config.SoakFile, "soak", "", "also verify the soak whose state is in `FILE`")
	f := addRunFlags(cmd, &config)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		config.Hub, err = connection.hub()
		if err = errors.Join(err, readCallback()); err != nil {
			return err
		}
		if err := cmdline.RefuseEmpty(flags, "start", "restart", "soak"); err != nil {
			return err
		}
		if flags.Changed("rate") && config.Rate == 0 {
			return errors.New("--rate has to be above 0")
		}
		if config.Hub.URL == "" && config.Start == "" && config.Restart == "" {
			if err := refuseMissingHub(flags); err != nil {
				return err
			}
			if config.Targets, err = references.Targets(""); err != nil {
				return err
			}
			url, token, stop, err := references.StartHub()
			if err != nil {
				return err
			}
			defer stop()
			config.Hub = suite.Hub{URL: url, Token: token}
		}
		return f.run(cmd)
	}
	return cmd
}

// addCallbackFlags returns the function that reads the files which they name.
func addCallbackFlags(flags *pflag.FlagSet, callback *suite.Callback, what, who string) (read func() error) {
	var cert, key string
	flags.StringVar(&callback.Listen, "callback-listen", "",
		"listen for "+what+" on `ADDR` (default: a free port on loopback)")
	flags.StringVar(&callback.URL, "callback-url", "", "the `URL` by which "+who+" reaches --callback-listen")
	flags.StringVar(&cert, "callback-cert", "", "serve the callback over TLS with this PEM `FILE`")
	flags.StringVar(&key, "callback-key", "", "the PEM `FILE` with that certificate's key")
	return func() error {
		return errors.Join(readPEM("--callback-cert", cert, &callback.Cert),
			readPEM("--callback-key", key, &callback.Key))
	}
}

var needAHub = []string{"token", "header", "ca-cert", "client-cert", "client-key",
	"subscriber-key", "emitter-key", "type-prefix", "shared", "soak", "rerun", "baseline", "name", "version"}

// refuseMissingHub stops a run that was meant for someone's hub but names none,
// since the references would pass in its place.
func refuseMissingHub(flags *pflag.FlagSet) error {
	if _, set := os.LookupEnv("HUB_URL"); set {
		return errors.New("HUB_URL is empty: give it the hub's URL, or unset it to test the built-in references")
	}
	for _, name := range needAHub {
		if flags.Changed(name) {
			return fmt.Errorf("--%s needs a hub: give --hub, HUB_URL or --start", name)
		}
	}
	return nil
}

func referenceTargetCommand() *cobra.Command {
	return &cobra.Command{
		Use:    references.TargetArgument + " ROLE [VARIANT]",
		Hidden: true,
		Args:   cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return targets.Run(cmd.Context(), args[0], append(args, "")[1])
		},
	}
}
