package wake

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/reference/sqlstore"
)

// databaseCommand is one that takes a backup's file, and the --db of `wake hub`.
func databaseCommand(name string, run func(cmd *cobra.Command, file, database string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " FILE", Args: cobra.ExactArgs(1)}
	db := cmd.Flags().String("db", "",
		"the `store`: a SQLite file or a postgres:// URL (default $WAKE_DB, or hub.db in your data folder)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmdline.RefuseEmpty(cmd.Flags(), "db"); err != nil {
			return err
		}
		database, err := hubserver.Database(flagOrEnv(*db, "WAKE_DB"))
		if err != nil {
			return err
		}
		return run(cmd, args[0], database)
	}
	return cmd
}

func backup(cmd *cobra.Command, file, database string) error {
	if err := sqlstore.Backup(cmd.Context(), database, file); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. It holds webhook secrets, so keep it private.\n", file)
	return err
}

func restore(cmd *cobra.Command, file, database string) error {
	kept, err := sqlstore.Restore(cmd.Context(), file, database)
	if kept != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "The earlier database is kept as %s.\n", kept)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Restored %s. All that happened since is undone: agents get events "+
		"again that they had acked,\nand keys and tokens that were revoked work again. Check `wake key list`.\n", file)
	return err
}
