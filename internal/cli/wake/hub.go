package wake

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/cmdline"
	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
)

func hubCommand() *cobra.Command {
	o := &hubserver.Options{MaxMemory: hub.DefaultMemoryBytes}
	c := &o.Config
	c.MaxEventBytes, c.MaxWait = 1<<20, 2*time.Minute
	cmd := &cobra.Command{
		Use:  "hub",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmdline.RefuseEmpty(cmd.Flags(), "token"); err != nil {
				return err
			}
			if slices.Contains(o.Faults, "list") {
				return listFaults(cmd.OutOrStdout())
			}
			if cmd.Flags().Changed("fault") {
				if err := confineFaults(o); err != nil {
					return err
				}
			}
			o.DB = flagOrEnv(o.DB, "WAKE_DB")
			if !c.Open {
				c.OperatorToken = flagOrEnv(c.OperatorToken, "WAKE_OPERATOR_TOKEN")
			}
			return o.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.Listen, "listen", hubserver.DefaultListen, "`address` to listen on; port 0 picks a free one")
	f.StringVar(&o.DB, "db", "",
		"the `store`: a SQLite file, a postgres:// URL, or memory (default $WAKE_DB, or hub.db in your data folder)")
	f.StringVar(&c.OperatorToken, "token", "", "the operator's `token` (default $WAKE_OPERATOR_TOKEN, or a saved one)")
	f.BoolVar(&c.Open, "open", false, "ask for no token; loopback only")
	f.BoolVar(&c.TestClock, "test-clock", false, "let the operator move the clock forward; for tests only")
	f.BoolVar(&c.AllowPrivateTargets, "allow-private-targets", false,
		"allow pushes by plain HTTP, and to loopback and private addresses")
	f.StringVar(&c.PublicURL, "public-url", "",
		"the base `URL` by which clients reach the hub, if a proxy stands between")
	f.Var((*longDuration)(&c.Retention), "retention",
		"drop events of this age, 8d or more, unless they are pending (default: keep all)")
	f.Var((*byteSize)(&o.MaxMemory), "max-memory", "what --db memory holds before it answers 507")
	f.Var((*byteSize)(&c.MaxEventBytes), "max-event-bytes", "the largest event")
	f.Var((*longDuration)(&c.MaxWait), "max-wait", "the longest wait")
	f.Float64Var(&c.EmitRate, "emit-rate", 0, "events a second that each emitter key may send (default: no limit)")
	f.StringVar(&o.TLSCert, "tls-cert", "", "serve HTTPS with this PEM certificate `file`")
	f.StringVar(&o.TLSKey, "tls-key", "", "the PEM `file` with the certificate's key")
	f.StringVar(&o.MetricsListen, "metrics-listen", "", "also serve /metrics, with no token, on this `address`")
	f.StringVar(&o.LogFormat, "log-format", "text", "text or json")
	f.StringVar(&o.LogLevel, "log-level", "info", "debug (each request), info, warn or error")
	f.StringSliceVar(&o.Faults, "fault", nil,
		"serve the broken or odd hub of this `name`, as a fake for testing clients; list shows the names")
	cmd.AddCommand(databaseCommand("backup", backup), databaseCommand("restore", restore))
	cmd.MarkFlagsMutuallyExclusive("token", "open")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// confineFaults keeps a variant, which may let anybody in or destroy what it stores,
// on loopback and away from the usual database.
func confineFaults(o *hubserver.Options) error {
	if len(o.Faults) == 0 {
		return errors.New("--fault is empty")
	}
	for _, name := range o.Faults {
		if _, ok := faults.Find(name); !ok {
			return fmt.Errorf("no broken or odd hub is named %q; --fault list shows the names", name)
		}
	}
	if address, err := net.ResolveTCPAddr("tcp", o.Listen); err == nil && !address.IP.IsLoopback() {
		return fmt.Errorf("a hub with --fault listens on loopback only, not on %s", o.Listen)
	}
	o.DB = cmp.Or(o.DB, "memory")
	return nil
}

func listFaults(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tBREAKS\tTHE HUB")
	for _, v := range faults.All() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", v.Name, cmp.Or(v.Breaks, "nothing"), v.Summary)
	}
	return table.Flush()
}
