package conformance

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite"
)

const soakCheck = "hub/resume-after-a-week/soak"

// soakFlags name a soak's state and its hub.
type soakFlags struct {
	state      string
	connection *connectionFlags
}

func addSoakFlags(cmd *cobra.Command) *soakFlags {
	f := &soakFlags{connection: addConnectionFlags(cmd.Flags())}
	cmd.Flags().StringVar(&f.state, "state", "wakespec-soak.json",
		"the soak's state `FILE`, which holds a subscription's token")
	return f
}

// startedHub defaults to the hub on which the soak was started.
func (f *soakFlags) startedHub() (suite.Hub, error) {
	hub, err := f.connection.hub()
	if err == nil && hub.URL == "" {
		hub.URL, err = suite.SoakHub(f.state)
	}
	return hub, err
}

func soakStartCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "start --hub URL", Args: cobra.NoArgs}
	f := addSoakFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := f.connection.hub()
		if err != nil {
			return err
		} else if hub.URL == "" {
			return errors.New("give the hub with --hub or HUB_URL")
		}
		if err := suite.StartSoak(cmd.Context(), hub, f.state); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The soak has begun. After %s, run:\n  conformance soak verify --state %s\n",
			time.Now().Add(7*24*time.Hour+time.Minute).Format("2006-01-02 15:04 MST"), textsafe.ShellWord(f.state))
		return nil
	}
	return cmd
}

func soakVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Args: cobra.NoArgs}
	f := addSoakFlags(cmd)
	run := &runFlags{output: addOutputFlags(cmd),
		config: &suite.Config{Focus: "^" + soakCheck + "$", Parallel: 1, Repeat: 1, Slack: suite.DefaultSlack}}
	cmd.PreRunE = func(*cobra.Command, []string) error { return run.output.openForRun(f.state) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if run.config.Hub, err = f.startedHub(); err != nil {
			return err
		}
		run.config.SoakFile = f.state
		run.config.Command = "conformance run --soak " + textsafe.ShellWord(f.state) + " --hub " +
			hubWord(run.config.Hub.URL)
		return run.run(cmd)
	}
	return cmd
}

func soakEndCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "end", Args: cobra.NoArgs}
	f := addSoakFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := f.startedHub()
		if err != nil {
			return err
		}
		return suite.EndSoak(cmd.Context(), hub, f.state)
	}
	return cmd
}
