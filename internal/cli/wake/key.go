package wake

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/client"
)

func keyCommand() *cobra.Command {
	return commandGroup("key",
		keyCreateCommand(),
		plainCommand("list", listKeys),
		plainCommand("revoke ID", func(s session) error {
			if err := s.RevokeKey(s.cmd.Context(), s.args[0]); err != nil {
				return err
			}
			return s.print(removal{s.args[0]}, []string{"revoked " + s.args[0]})
		}),
	)
}

// removal is the JSON result of deleting something.
type removal struct {
	Deleted string `json:"deleted"`
}

func keyCreateCommand() *cobra.Command {
	var key client.Key
	cmd := &cobra.Command{Use: "create emitter|subscriber"}
	cmd.Flags().StringVar(&key.Source, "source", "", "the source of an emitter's events, which it needs")
	cmd.Flags().Var((*patternList)(&key.Types), "types", "the types that it may emit or subscribe to (default: all)")
	cmd.Flags().Var((*patternList)(&key.Sources), "sources",
		"the sources that a subscriber may subscribe to (default: all)")
	return callsHub(cmd, func(s session) error {
		key.Role = s.args[0]
		made, err := s.CreateKey(cmd.Context(), key)
		if err != nil {
			return err
		}
		warnOfSource(cmd, key.Source)
		row := keyRow(made)
		return s.print(made, []string{"id", row[0]}, []string{"role", row[1]}, []string{"sources", row[2]},
			[]string{"types", row[3]}, []string{"token", made.Token})
	})
}

func listKeys(s session) error {
	keys, err := s.Keys(s.cmd.Context())
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "ROLE", "SOURCES", "TYPES"}}
	for _, key := range keys {
		rows = append(rows, keyRow(key))
	}
	return s.print(keys, rows...)
}

func keyRow(k client.Key) []string {
	sources := cmp.Or(k.Source, strings.Join(k.Sources, ","), "*")
	return []string{k.ID, k.Role, sources, cmp.Or(strings.Join(k.Types, ","), "*")}
}
