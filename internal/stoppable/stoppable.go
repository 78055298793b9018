// Package stoppable keeps an output that nobody reads from holding up a program that was told to stop.
package stoppable

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"time"
)

// patience lets a program's last words through to a reader that is merely slow.
const patience = time.Second

// Writer returns a writer that blocks as out does until ctx ends. After that it gives up on a write that blocks,
// and refuses all later ones.
func Writer(ctx context.Context, out io.Writer) io.Writer { return &writer{ctx: ctx, out: out} }

type writer struct {
	ctx    context.Context
	out    io.Writer
	gaveUp atomic.Bool
}

type outcome struct {
	written int
	err     error
}

func (w *writer) Write(data []byte) (int, error) {
	if w.gaveUp.Load() {
		return 0, context.Cause(w.ctx)
	}
	// The write may outlast this call, after which data is the caller's again.
	own := bytes.Clone(data)
	done := make(chan outcome, 1)
	go func() {
		written, err := w.out.Write(own)
		done <- outcome{written, err}
	}()
	select {
	case o := <-done:
		return o.written, o.err
	case <-w.ctx.Done():
	}
	select {
	case o := <-done:
		return o.written, o.err
	case <-time.After(patience):
		w.gaveUp.Store(true)
		return 0, context.Cause(w.ctx)
	}
}
