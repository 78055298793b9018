// Command watcherhost runs the reference watcher in one of its roles, and nothing else, so that a mutant links quickly.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/wakespec/wakespec/reference/faults/targets"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: watcherhost watcher|receiver|oneshot")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := targets.Run(ctx, os.Args[1], ""); err != nil {
		log.Fatal(err)
	}
}
