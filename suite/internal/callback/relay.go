package callback

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
)

// A relay passes a request to the listener at this address, and the bytes of the answer back as they are.
// A reverse proxy would turn a broken answer into a 502, and the hub would never see a connection fail.
type relay struct {
	address string
	// dropped counts the requests for which this process had no file.
	dropped *atomic.Int64
}

func (to relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	receiver, err := net.Dial("tcp", to.address)
	if errors.Is(err, syscall.EMFILE) {
		to.dropped.Add(1)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // the check is over
	}
	defer receiver.Close()
	// The end of the connection is the end of the answer, whatever that holds.
	r.Close = true
	r.Header.Del("Connection")
	r.Header.Del("Expect") // reading the body answers it
	if r.Write(receiver) != nil {
		panic(http.ErrAbortHandler)
	}
	hub, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer hub.Close()
	go func() {
		_, _ = io.Copy(io.Discard, hub)
		_ = receiver.Close() // so that the receiver sees the hub give up
	}()
	if _, err := io.Copy(hub, receiver); err != nil {
		Reset(hub)
	}
}

// Reset ends a TCP connection, with or without TLS, by a reset in place of an orderly close.
func Reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}
