package wake

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/bridge"
)

func timerBridgeCommand(f *sinkFlags) *cobra.Command {
	var timer bridge.Timer
	cmd := &cobra.Command{Use: "timer --cron EXPR --type TYPE [flags]"}
	cmd.Args = func(_ *cobra.Command, arguments []string) error {
		if len(arguments) > 0 {
			return fmt.Errorf("unexpected argument %q: quote the expression, as in --cron '0 9 * * *'", arguments[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if timer.Sink, err = f.sink(cmd); err != nil {
			return err
		}
		expression := strings.Join(strings.Fields(timer.Cron), " ")
		if err := defaultStateFile(cmd, &timer.Polling, timer.Sink, expression, timer.Zone, timer.Type); err != nil {
			return err
		}
		return timer.Run(cmd.Context())
	}
	flags := cmd.Flags()
	flags.StringVar(&timer.Cron, "cron", "",
		"when to emit: an `expression` of minute, hour, day, month and weekday, or one such as @daily")
	flags.StringVar(&timer.Zone, "tz", "UTC", "the expression's time `zone`, such as Europe/Berlin or Local")
	flags.StringVar(&timer.Type, "type", "", "the events' `type`")
	addPollingFlags(cmd, &timer.Polling, 10*time.Second)
	flags.Lookup("interval").Usage = "the longest time between looks at the clock"
	flags.Lookup("once").Usage = "emit the tick that is owed, if one is, and exit"
	requireFlags(cmd, "cron", "type")
	return cmd
}

func absenceBridgeCommand(f *sinkFlags) *cobra.Command {
	var absence bridge.Absence
	var readToken string
	cmd := &cobra.Command{Use: "absence --start TYPE --end TYPE --within DURATION --type TYPE [flags]"}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if absence.Sink, err = f.sink(cmd); err != nil {
			return err
		}
		absence.Reader = absence.Hub
		if token := flagOrEnv(readToken, "WAKE_READ_TOKEN"); token != "" {
			if absence.Reader, err = f.newClient(f.hubURL(), token); err != nil {
				return fmt.Errorf("--read-token: %w", err)
			}
		}
		slices.Sort(absence.Start)
		slices.Sort(absence.End)
		rule := fmt.Sprintf("%q %q %s %q", absence.Start, absence.End, absence.Within, absence.Type)
		if err := defaultStateFile(cmd, &absence.Polling, absence.Sink, rule); err != nil {
			return err
		}
		return absence.Run(cmd.Context())
	}
	flags := cmd.Flags()
	flags.Var((*patternList)(&absence.Start), "start", "the event `types` that start a subject's wait")
	flags.Var((*patternList)(&absence.End), "end", "the event `types` that end it")
	flags.Var((*longDuration)(&absence.Within), "within", "how long the end may take")
	flags.StringVar(&absence.Type, "type", "", "the `type` of the event that says that it did not come")
	flags.StringVar(&readToken, "read-token", "", "a subscriber key's `token` (default $WAKE_READ_TOKEN, or --token)")
	flags.BoolVar(&absence.Backfill, "backfill", false, "on the very first run, also judge what is in the log already")
	addPollingFlags(cmd, &absence.Polling, 10*time.Second)
	requireFlags(cmd, "start", "end", "within", "type")
	return cmd
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name)
	}
}
