package suite_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/extensions/globals"

	"github.com/wakespec/wakespec/suite/hub"
	"github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/target"
)

// The runner knows the checks only from the catalog, so a spec that is missing there would never run.
func TestCatalog(t *testing.T) {
	// In a process of its own, because Ginkgo takes over signals.
	want, err := exec.Command(os.Args[0], "print-catalog").CombinedOutput()
	if err != nil {
		t.Fatalf("building the trees: %v\n%s", err, want)
	}
	const path = "internal/catalog/checks.json"
	stored, _ := os.ReadFile(path)
	switch {
	case bytes.Equal(stored, want):
	case *update:
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Fatal("the specs differ from their catalog; run: go generate ./suite")
	}
}

func printCatalog() {
	if specs := ginkgo.PreviewSpecs("").SpecReports; len(specs) > 0 {
		println("importing the suite has added specs to the importer's tree")
		os.Exit(1)
	}
	var lines, ids []string
	for role, tree := range []func(){hub.Specs, target.Specs} {
		globals.Reset()
		ginkgo.Describe("in the order of their declaration", ginkgo.Ordered, ginkgo.Serial, tree)
		for _, spec := range ginkgo.PreviewSpecs("").SpecReports {
			spec.ContainerHierarchyTexts = spec.ContainerHierarchyTexts[1:]
			spec.ContainerHierarchyLabels = spec.ContainerHierarchyLabels[1:]
			c := labels.CheckOf([]string{"hub", "target"}[role], spec)
			_, area, _ := c.Parts()
			if c.ID == "" || slices.Contains(ids, c.ID) || !slices.Contains(spec.Labels(), area) {
				println(spec.LeafNodeLocation.String(), "needs a Check with a name of its own, and its area as a label")
				os.Exit(1)
			}
			line, _ := json.Marshal(c)
			lines, ids = append(lines, string(line)), append(ids, c.ID)
		}
	}
	os.Stdout.WriteString("[\n" + strings.Join(lines, ",\n") + "\n]\n")
	os.Exit(0)
}
