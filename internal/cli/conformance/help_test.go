package conformance

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"golang.org/x/tools/txtar"
)

func TestTheHelpHasOneSectionForEachCommand(t *testing.T) {
	var sections, paths []string
	for _, section := range txtar.Parse([]byte(help)).Files {
		sections = append(sections, section.Name)
	}
	for commands := []*cobra.Command{rootCommand()}; len(commands) > 0; commands = commands[1:] {
		paths = append(paths, commands[0].CommandPath())
		commands = append(commands, commands[0].Commands()...)
	}
	NewWithT(t).Expect(sections).To(ConsistOf(paths))
}
