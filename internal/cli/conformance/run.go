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

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// runFlags are shared by the commands that run checks.
type runFlags struct {
	config   suite.Config
	profiles []string
	specDir  string
	verbose  bool
	output   *outputFlags
}

func addRunFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&f.profiles, "profile", nil, "test only these `PROFILES`, separated by commas (default: all that the hub claims, or that of each target)")
	flags.StringVar(&f.config.Focus, "focus", "", "run only the checks whose id, or whose requirement's id, matches this `REGEX`")
	flags.BoolVar(&f.config.Long, "long", false, "add the checks that take up to two minutes")
	flags.IntVar(&f.config.Parallel, "parallel", suite.DefaultParallel, "run up to `N` checks at once")
	flags.DurationVar(&f.config.Slack, "slack", suite.DefaultSlack, "how long to wait for what has to happen eventually; it costs time only on failure")
	flags.Int64Var(&f.config.Seed, "seed", 0, "seed the checks' random choices with `N` (default: a new seed)")
	flags.IntVar(&f.config.Repeat, "repeat", 1, "run every check `N` times, and report those whose results differ")
	flags.BoolVar(&f.config.FailFast, "fail-fast", false, "stop at the first failure")
	flags.StringVar(&f.specDir, "spec", "", "test against the working copy of the standard in `DIR`")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "list every check")
	f.output = addOutputFlags(cmd)
	return f
}

// settle turns the flags into a configuration. It refuses a zero that the library would read as a default.
func (f *runFlags) settle(cmd *cobra.Command) (err error) {
	switch {
	case f.config.Parallel == 0 || f.config.Repeat == 0 || f.config.Slack == 0:
		return errors.New("--parallel, --repeat and --slack have to be above 0")
	case cmd.Flags().Changed("profile") && len(f.profiles) == 0:
		return errors.New("--profile is empty")
	}
	if err := refuseEmpty(cmd.Flags(), "spec"); err != nil {
		return err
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
	if err := f.settle(cmd); err != nil {
		return err
	}
	if err := f.output.prepare(&f.config); err != nil {
		return err
	}
	screen := newTerminal(f.output.terminal(cmd))
	f.config.Progress = screen.progress
	result, err := suite.Run(cmd.Context(), f.config)
	screen.clearProgress()
	if err != nil {
		return err
	}
	// Behind `| head`, the default would end the program before it has written its files.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	screen.report(result, f.verbose)
	return f.output.finish(cmd, result)
}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Test a hub; with no --hub or --start, the built-in reference hub and targets",
		Example: `  conformance run --hub https://hub.example/wake --token "$OPERATOR_TOKEN"
  conformance run --start './my-hub --port 0' --profile core
  conformance run --hub "$HUB_URL" --token "$WAKE_TOKEN" --focus cursor-idempotency`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	connection := addConnectionFlags(flags)
	var start, restart, soak, callbackCert, callbackKey string
	var callback suite.Callback
	flags.StringVar(&start, "start", "", "run the hub with this shell `CMD`; without --hub it has to print \"listening on <URL>\"")
	flags.StringVar(&restart, "restart", "", "a shell `CMD` that kills, with SIGKILL, a hub that something else supervises")
	flags.StringVar(&callback.Listen, "callback-listen", "", "listen for the hub's pushes on `ADDR` (default: a free port on loopback)")
	flags.StringVar(&callback.URL, "callback-url", "", "the `URL` by which the hub reaches --callback-listen")
	flags.StringVar(&callbackCert, "callback-cert", "", "serve the callback over TLS with this PEM `FILE`")
	flags.StringVar(&callbackKey, "callback-key", "", "the PEM `FILE` with that certificate's key")
	flags.StringVar(&soak, "soak", "", "also verify the soak whose state is in `FILE`")
	f := addRunFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.hub()
		if err = errors.Join(err, readPEM("--callback-cert", callbackCert, &callback.Cert), readPEM("--callback-key", callbackKey, &callback.Key)); err != nil {
			return err
		}
		if err := refuseEmpty(flags, "start", "restart", "soak"); err != nil {
			return err
		}
		f.config.Hub, f.config.Start, f.config.Restart, f.config.Callback, f.config.SoakFile = hub, start, restart, callback, soak
		if hub.URL == "" && start == "" && restart == "" {
			if err := refuseLostHub(flags); err != nil {
				return err
			}
			if f.config.Targets, err = references.Targets(""); err != nil {
				return err
			}
			url, token, stop, err := references.StartHub()
			if err != nil {
				return err
			}
			defer stop()
			f.config.Hub = suite.Hub{URL: url, Token: token}
		}
		return f.run(cmd)
	}
	return cmd
}

// refuseEmpty keeps an unset variable in a script from turning a flag off unnoticed.
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) && strings.TrimSpace(flags.Lookup(name).Value.String()) == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// refuseLostHub stops a run that was meant for someone's hub but names none, since the references would pass in its place.
func refuseLostHub(flags *pflag.FlagSet) error {
	if _, set := os.LookupEnv("HUB_URL"); set {
		return errors.New("HUB_URL is empty: give it the hub's URL, or unset it to test the built-in references")
	}
	for _, name := range []string{"token", "header", "ca-cert", "client-cert", "client-key", "soak", "baseline", "name", "version"} {
		if flags.Changed(name) {
			return fmt.Errorf("--%s needs a hub: give --hub, HUB_URL or --start", name)
		}
	}
	return nil
}
