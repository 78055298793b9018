// Command hubhost serves the reference hub, and nothing else, so that a mutant of it links quickly.
// The hub is open unless WAKE_TOKEN is set.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// maxHeapBytes is far more than a run needs. A mutant that allocates without end dies here, and not with the machine.
const maxHeapBytes = 2 << 30

// storeBytes is room for a run, and less than its --fill.
const storeBytes = 128 << 20

func main() {
	token := os.Getenv("WAKE_TOKEN")
	dialer := &net.Dialer{Control: loopbackOnly}
	reference, err := hub.New(hub.Config{
		OperatorToken: token, Open: token == "", TestClock: true, Retention: hub.MinRetention,
		Store:               hub.NewMemoryStore(storeBytes),
		AllowPrivateTargets: true, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	// Returning from main is what writes the coverage counters.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go watchHeap()
	go func() { log.Fatal(http.Serve(listener, reference)) }()
	fmt.Printf("listening on http://%s\n", listener.Addr())
	<-ctx.Done()
}

// loopbackOnly stands outside the mutated code.
func loopbackOnly(_, address string, _ syscall.RawConn) error {
	if target, err := netip.ParseAddrPort(address); err != nil || !target.Addr().IsLoopback() {
		return fmt.Errorf("%s is not on loopback", address)
	}
	return nil
}

func watchHeap() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(200 * time.Millisecond) {
		if metrics.Read(heap); heap[0].Value.Uint64() > maxHeapBytes {
			log.Fatal("out of memory")
		}
	}
}
