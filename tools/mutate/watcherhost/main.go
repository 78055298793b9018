// Command watcherhost runs the reference watcher or receiver, and nothing else, so that a mutant of it links quickly.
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
		log.Fatal("usage: watcherhost watcher|receiver")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := targets.Run(ctx, os.Args[1], ""); err != nil {
		log.Fatal(err)
	}
}
