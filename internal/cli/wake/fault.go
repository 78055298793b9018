package wake

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
)

// A runningHub is the reference hub or a variant of it.
type runningHub interface {
	http.Handler
	Close()
}

// settleFaults lists the variants if that was asked for. Otherwise it keeps a variant, which may let anybody
// in or destroy what it stores, on loopback and away from the usual database.
func (o *hubOptions) settleFaults(cmd *cobra.Command) (listed bool, err error) {
	switch {
	case !cmd.Flags().Changed("fault"):
		return false, nil
	case len(o.faults) == 0:
		return false, errors.New("--fault is empty")
	case slices.Contains(o.faults, "list"):
		return true, listFaults(cmd.OutOrStdout())
	}
	for _, name := range o.faults {
		if _, ok := faults.Find(name); !ok {
			return false, fmt.Errorf("no broken or odd hub is named %q; --fault list shows the names", name)
		}
	}
	if address, err := net.ResolveTCPAddr("tcp", o.listen); err == nil && !address.IP.IsLoopback() {
		return false, fmt.Errorf("a hub with --fault listens on loopback only, not on %s", o.listen)
	}
	o.db = cmp.Or(o.db, "memory")
	return false, nil
}

func listFaults(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tBREAKS\tTHE HUB")
	for _, v := range faults.All() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", v.Name, cmp.Or(v.Breaks, "nothing"), v.Summary)
	}
	return table.Flush()
}

// newHub also returns the path under which the hub serves.
func (o *hubOptions) newHub(config hub.Config) (h runningHub, path string, err error) {
	if len(o.faults) == 0 {
		h, err = hub.New(config)
		return h, "", err
	}
	variant, err := faults.New(config, o.faults...)
	if err != nil {
		return nil, "", err
	}
	config.Logger.Warn("this hub is a fake for tests", "fault", o.faults)
	return variant, variant.Path(), nil
}
