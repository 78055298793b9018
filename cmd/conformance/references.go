package main

import (
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

var targetProfiles = []spec.Profile{spec.Watcher, spec.Receiver, spec.Agent}

const referenceTargetCommand = "reference-target"

// useReferences points a configuration at an in-memory hub in this process, and at the reference targets.
func useReferences(config *suite.Config) (stop func(), err error) {
	config.Targets = map[spec.Profile]string{}
	for _, profile := range targetProfiles {
		if config.Targets[profile], err = referenceTarget(profile, ""); err != nil {
			return nil, err
		}
	}
	token := rand.Text()
	reference, err := hub.New(hub.Config{OperatorToken: token, TestClock: true, AllowPrivateTargets: true})
	if err != nil {
		return nil, err
	}
	url, stopServing, err := serve(reference)
	if err != nil {
		reference.Close()
		return nil, err
	}
	config.Hub = suite.Hub{URL: url, Token: token}
	return func() { reference.Close(); stopServing() }, nil
}

// serve serves a handler on a free loopback port.
func serve(handler http.Handler) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with Close
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

// referenceTarget is the shell command that runs a reference target, or a variant of it.
func referenceTarget(profile spec.Profile, variant string) (string, error) {
	self, err := os.Executable()
	return textsafe.ShellCommand("exec", self, referenceTargetCommand, string(profile), variant), err
}

func newReferenceTargetCommand() *cobra.Command {
	return &cobra.Command{
		Use:    referenceTargetCommand + " ROLE [VARIANT]",
		Short:  "Run a reference wake target, or a broken or odd variant, from the environment of a target under test",
		Hidden: true,
		Args:   cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return targets.Run(cmd.Context(), args[0], append(args, "")[1])
		},
	}
}
