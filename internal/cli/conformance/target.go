package conformance

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// receiverKeyVariable is no flag, because a command line is there for every user to read.
const receiverKeyVariable = "WAKE_RECEIVER_KEY"

var targetWords = map[spec.Profile]string{
	spec.Watcher: "the watcher", spec.Receiver: "the receiver", spec.Agent: "the agent",
	spec.Oneshot: "a watcher that waits once and exits", spec.Effects: "an agent that posts to WAKE_EFFECT_URL",
}

var needAHostedReceiver = []string{"receiver-wait", "print-config",
	"callback-listen", "callback-url", "callback-cert", "callback-key"}

func targetCommand() *cobra.Command {
	cmd := &cobra.Command{Args: cobra.NoArgs,
		Use: "target --watcher CMD | --receiver CMD | --agent CMD | --oneshot CMD | --effects CMD | --receiver-url URL"}
	flags := cmd.Flags()
	config := &suite.Config{Targets: map[spec.Profile]string{}}
	commands := map[spec.Profile]*string{}
	oneRequired := []string{}
	for _, profile := range references.TargetProfiles {
		commands[profile] = flags.String(string(profile), "", "the shell `CMD` that runs "+targetWords[profile])
		oneRequired = append(oneRequired, string(profile))
	}
	oneRequired = append(oneRequired, "receiver-url")
	flags.StringVar(&config.Hosted.URL, "receiver-url", "", "test the hosted receiver that takes pushes at this `URL`")
	flags.DurationVar(&config.Hosted.Wait, "receiver-wait", 0, "how long to wait for it to be configured "+
		"(default 10m, or --slack with "+receiverKeyVariable+")")
	printConfig := flags.Bool("print-config", false,
		"only print its configuration, which needs "+receiverKeyVariable)
	readCallback := addCallbackFlags(flags, &config.Callback, "its requests to the scripted hub", "it")
	cmd.MarkFlagsOneRequired(oneRequired...)
	f := addRunFlags(cmd, config)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for profile, command := range commands {
			if flags.Changed(string(profile)) {
				config.Targets[profile] = *command
			}
		}
		if err := cmdline.RefuseEmpty(flags, oneRequired...); err != nil {
			return err
		}
		for _, name := range needAHostedReceiver {
			if flags.Changed(name) && config.Hosted.URL == "" {
				return fmt.Errorf("--%s needs --receiver-url", name)
			}
		}
		if err := readCallback(); err != nil {
			return err
		}
		config.Hosted.Key = strings.TrimSpace(os.Getenv(receiverKeyVariable))
		if *printConfig {
			if err := f.complete(cmd); err != nil {
				return err
			}
			return printHostedConfig(cmd.OutOrStdout(), config)
		}
		config.Hosted.Configure = func(variables []string) {
			askToConfigure(cmd.ErrOrStderr(), variables, config.Hosted.Key != "")
		}
		return f.run(cmd)
	}
	return cmd
}

func printHostedConfig(out io.Writer, config *suite.Config) error {
	if config.Hosted.Key == "" {
		return fmt.Errorf("--print-config needs a secret in %s; without one, each run has a new configuration",
			receiverKeyVariable)
	}
	variables, err := config.HostedVariables()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, textsafe.Lines(strings.Join(variables, "\n")))
	return err
}

// askToConfigure keeps credentials that outlast the run out of the log.
func askToConfigure(out io.Writer, variables []string, lasting bool) {
	fmt.Fprint(out, "Configure the receiver with these variables. The checks begin when it confirms a challenge.\n\n")
	for _, variable := range variables {
		if name, _, _ := strings.Cut(variable, "="); lasting && (name == "WAKE_TOKEN" || name == "WAKE_SECRET") {
			variable = name + " as --print-config shows it"
		}
		fmt.Fprintln(out, textsafe.Line(variable))
	}
	fmt.Fprintln(out)
}
