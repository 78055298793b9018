package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// outputFlags say what to do with a report.
type outputFlags struct {
	json           string
	implementation report.Implementation
}

func addOutputFlags(cmd *cobra.Command) *outputFlags {
	f := &outputFlags{}
	cmd.Flags().StringVar(&f.json, "json", "", "write the report to `FILE`")
	cmd.Flags().StringVar(&f.implementation.Name, "name", "", "the implementation's `NAME` in the report (default: what the hub says)")
	cmd.Flags().StringVar(&f.implementation.Version, "version", "", "the implementation's `VERSION` in the report")
	return f
}

// prepare runs before the checks.
func (f *outputFlags) prepare(config *suite.Config) error {
	config.Implementation = f.implementation
	return nil
}

// finish writes the report and returns the exit status.
func (f *outputFlags) finish(_ *cobra.Command, result *report.Report) error {
	if f.json != "" {
		data, err := json.MarshalIndent(result, "", "  ")
		if err != nil {
			return err
		}
		if err := userfile.Write(f.json, append(data, '\n'), 0o644); err != nil {
			return err
		}
	}
	if result.Count(report.Fail) > 0 {
		return failed
	}
	for _, c := range result.Checks {
		if !c.Conclusive() {
			return couldNotTest
		}
	}
	return nil
}
