// Package references starts the reference hub and wake targets from within the running program, for it to test.
// It does not import the suite, so that the suite's own tests can use it.
package references

import (
	"context"
	"crypto/rand"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
)

// TargetArgument is the first argument with which this executable is started as a wake target.
const TargetArgument = "reference-target"

// TargetProfiles are the profiles of wake targets, each of which is a role.
var TargetProfiles = []spec.Profile{spec.Watcher, spec.Receiver, spec.Agent, spec.Oneshot, spec.Effects}

// Hub is a reference hub or a variant of it.
type Hub interface {
	http.Handler
	Close()
}

// NewHub makes a hub with all the named variants at once, or with none the plain reference.
// The path is that of its base URL.
func NewHub(config hub.Config, variants ...string) (h Hub, path string, err error) {
	if len(variants) == 0 {
		h, err = hub.New(config)
		return h, "", err
	}
	variant, err := faults.New(config, variants...)
	if err != nil {
		return nil, "", err
	}
	return variant, variant.Path(), nil
}

// StartHub serves such a hub from memory on loopback, with a test clock. The token is the operator's.
func StartHub(variants ...string) (url, token string, stop func(), err error) {
	token = rand.Text()
	h, path, err := NewHub(hub.Config{OperatorToken: token, TestClock: true, AllowPrivateTargets: true}, variants...)
	if err != nil {
		return "", "", nil, err
	}
	url, stopServing, err := Serve(h)
	if err != nil {
		h.Close()
		return "", "", nil, err
	}
	return url + path, token, func() { h.Close(); stopServing() }, nil
}

// Serve serves a handler on a free loopback port.
func Serve(handler http.Handler) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with Close
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

// Targets returns the shell command that runs the reference of each role, or the variant of that name.
// The commands start this executable again, so it has to call RunTargetIfAsked or have a command that does the same.
func Targets(variant string) (map[spec.Profile]string, error) {
	self, err := os.Executable()
	commands := map[spec.Profile]string{}
	for _, profile := range TargetProfiles {
		commands[profile] = textsafe.ShellCommand("exec", self, TargetArgument, string(profile), variant)
	}
	return commands, err
}

// RunTargetIfAsked is for a TestMain. If a command from Targets started this process, it runs the target and exits.
func RunTargetIfAsked() {
	if len(os.Args) != 4 || os.Args[1] != TargetArgument {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := targets.Run(ctx, os.Args[2], os.Args[3])
	stop()
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
