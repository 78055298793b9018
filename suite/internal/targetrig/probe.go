package targetrig

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"
)

// probeArgument marks a start of this binary as the probe. The harness's address and a nonce follow it as
// arguments, because a watcher is free to give its agent a clean environment.
const probeArgument = "__wakespec-probe"

const (
	probeOfRun   = "run"
	probeOfChild = "child"
	// maxProbeInput bounds what the probe keeps of its standard input.
	maxProbeInput = 1 << 20
)

// probeReport is one line from the probe: the first tells of its start, the second of the end of its input.
type probeReport struct {
	Nonce       string   `json:"nonce,omitempty"`
	Kind        string   `json:"kind,omitempty"`
	PID         int      `json:"pid,omitempty"`
	Arguments   []string `json:"arguments,omitempty"`
	Environment []string `json:"environment,omitempty"`
	Input       *string  `json:"input,omitempty"`
}

// probeOrder is one line to the probe.
type probeOrder struct {
	StartChild bool `json:"start_child,omitempty"`
	Exit       *int `json:"exit,omitempty"`
}

// RunProbeIfAsked turns the process into the probe, and never returns, if it was started as one.
func RunProbeIfAsked() {
	if len(os.Args) < 5 || os.Args[1] != probeArgument {
		return
	}
	status, err := runProbe(os.Args[2], os.Args[3], os.Args[4])
	if err != nil {
		fmt.Fprintln(os.Stderr, "wakespec probe:", err)
	}
	os.Exit(status)
}

// runProbe reports to the harness and obeys it. It lives exactly as long as its connection, so the harness
// learns of its death and it cannot outlive the harness.
func runProbe(address, nonce, kind string) (int, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 1, err
	}
	reports := json.NewEncoder(conn)
	err = reports.Encode(probeReport{
		Nonce: nonce, Kind: kind, PID: os.Getpid(), Arguments: os.Args, Environment: os.Environ(),
	})
	if err != nil {
		return 1, err
	}
	inputRead := make(chan struct{})
	go func() {
		defer close(inputRead)
		data, _ := io.ReadAll(io.LimitReader(os.Stdin, maxProbeInput))
		_ = reports.Encode(probeReport{Input: new(string(data))})
	}()
	for orders := json.NewDecoder(conn); ; {
		var order probeOrder
		if orders.Decode(&order) != nil {
			return 1, nil
		}
		if order.Exit != nil {
			// A watcher that is still writing the ping should not be tripped by a broken pipe.
			select {
			case <-inputRead:
			case <-time.After(200 * time.Millisecond):
			}
			return *order.Exit, nil
		}
		if order.StartChild {
			self, err := os.Executable()
			if err == nil {
				err = exec.Command(self, probeArgument, address, nonce, probeOfChild).Start()
			}
			if err != nil {
				return 1, err
			}
		}
	}
}
