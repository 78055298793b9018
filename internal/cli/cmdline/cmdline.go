// Package cmdline has what the two command lines share.
package cmdline

import (
	"strings"

	"github.com/spf13/cobra"
)

// TidyUsage drops the "[=true|false]" that pflag puts after every boolean flag, and keeps the columns.
func TidyUsage(root *cobra.Command) {
	const suffix = "[=true|false]"
	cobra.AddTemplateFunc("plainBooleans", strings.NewReplacer(suffix, strings.Repeat(" ", len(suffix))).Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsages | plainBooleans"))
}
