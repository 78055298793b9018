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
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// maxHeapBytes stands for the memory limit of a container. It is three times what the unchanged hub needs.
const maxHeapBytes = 256 << 20

// storeBytes is room for a run, and a quarter of its --fill.
const storeBytes = 64 << 20

// outOfMemory is the exit status by which the judge knows that the limit was passed.
const outOfMemory = 77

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

// watchHeap ends the process once it holds more than its limit. Garbage does not count.
func watchHeap() {
	isOver := func(metric string) bool {
		heap := []metrics.Sample{{Name: metric}}
		metrics.Read(heap)
		return heap[0].Value.Uint64() > maxHeapBytes
	}
	for range time.Tick(100 * time.Millisecond) {
		if !isOver("/memory/classes/heap/objects:bytes") {
			continue
		}
		collectGarbage()
		if isOver("/gc/heap/live:bytes") {
			os.Exit(outOfMemory)
		}
	}
}

// collectGarbage holds allocation back meanwhile. What is allocated during a collection counts as live, and on a
// starved machine that is over 100 MiB.
func collectGarbage() {
	usual := debug.SetGCPercent(1)
	runtime.GC()
	debug.SetGCPercent(usual)
}
