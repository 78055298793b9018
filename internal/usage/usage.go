// Package usage gives both command lines the same help.
package usage

import (
	"strings"

	"github.com/spf13/cobra"
)

// Tidy drops the "[=true|false]" that pflag puts after every boolean flag, and keeps the columns.
func Tidy(root *cobra.Command) {
	const suffix = "[=true|false]"
	cobra.AddTemplateFunc("plainBooleans", strings.NewReplacer(suffix, strings.Repeat(" ", len(suffix))).Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsages | plainBooleans"))
}
