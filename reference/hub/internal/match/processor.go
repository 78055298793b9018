package match

import (
	"context"
	"runtime"
)

// A load is a size of work. Work waits only for other work of its size, so an ordinary schema on an ordinary event
// is not held up by someone's heaviest.
type load int

const (
	light  load = iota // about a millisecond, which never waits
	medium             // some tens of milliseconds
	heavy
)

const (
	lightBytes, lightSteps   = 64 << 10, 1000
	mediumBytes, mediumSteps = 256 << 10, 20_000
)

func loadOf(bytes int) load {
	switch {
	case bytes <= lightBytes:
		return light
	case bytes <= mediumBytes:
		return medium
	}
	return heavy
}

// places keep each load from taking every processor.
var places = [...]chan struct{}{
	medium: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
	heavy:  make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
}

// A processor holds a place for the work on one event.
type processor struct{ held load }

func (p *processor) take(ctx context.Context, need load) error {
	if need <= p.held {
		return nil
	}
	p.release()
	select {
	case places[need] <- struct{}{}:
		p.held = need
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *processor) release() {
	if p.held != light {
		<-places[p.held]
	}
	p.held = light
}
