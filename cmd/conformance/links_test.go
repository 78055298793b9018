package main

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

// Each worker would pay for the SDK's start-up. The linter sees only direct imports.
func TestTheMCPSDKIsNotLinked(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	NewWithT(t).Expect(string(linked), err).To(And(
		ContainSubstring("wakespec/suite\n"), Not(ContainSubstring("modelcontextprotocol"))))
}
