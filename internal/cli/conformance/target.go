package conformance

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

func targetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "target --watcher CMD | --receiver CMD | --agent CMD",
		Short: "Test a watcher, a receiver or an agent, in any language, against a scripted hub",
		Example: `  conformance target --watcher 'python3 watcher.py'
  conformance target --receiver 'wake watch' --focus signature`,
		Args: cobra.NoArgs,
	}
	commands := map[spec.Profile]*string{}
	for _, profile := range references.TargetProfiles {
		commands[profile] = cmd.Flags().String(string(profile), "",
			fmt.Sprintf("the shell `CMD` that runs the %s", profile))
	}
	cmd.MarkFlagsOneRequired(string(spec.Watcher), string(spec.Receiver), string(spec.Agent))
	f := addRunFlags(cmd, &suite.Config{Targets: map[spec.Profile]string{}})

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for profile, command := range commands {
			if cmd.Flags().Changed(string(profile)) {
				f.config.Targets[profile] = *command
			}
		}
		return f.run(cmd)
	}
	return cmd
}

func referenceTargetCommand() *cobra.Command {
	return &cobra.Command{
		Use:    references.TargetArgument + " ROLE [VARIANT]",
		Short:  "Run a reference wake target, or a broken or odd variant, from the environment of a target under test",
		Hidden: true,
		Args:   cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return targets.Run(cmd.Context(), args[0], append(args, "")[1])
		},
	}
}
