package conformance

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/suite"
)

func cleanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clean --hub URL", Args: cobra.NoArgs}
	connection := addConnectionFlags(cmd.Flags())
	connection.addSubscriberKey()
	dryRun := cmd.Flags().Bool("dry-run", false, "list them, and remove nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.hub()
		if err != nil {
			return err
		} else if hub.URL == "" {
			return errors.New("give the hub with --hub or HUB_URL")
		}
		paths, err := suite.Clean(cmd.Context(), hub, *dryRun)
		for _, path := range paths {
			fmt.Fprintln(cmd.OutOrStdout(), display.Inert(path))
		}
		if err != nil {
			return err
		}
		verb := "Removed"
		if *dryRun {
			verb = "Would remove"
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %d subscriptions and keys.\n", verb, len(paths))
		return err
	}
	return cmd
}
