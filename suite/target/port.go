package target

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

// Ports that a check gives away or reopens lie below the range from which systems hand out ephemeral ones,
// where another process could take them in between.
const firstPort, portCount = 20000, 12000

// reservePort returns a free loopback address that no other check, of any run, takes until this one has ended.
func (s *scene) reservePort() string {
	var err error
	for range 200 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.N(portCount))
		// The UDP port of the same number is the lock.
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		var trial net.Listener
		if trial, err = net.Listen("tcp", address); err != nil {
			lock.Close()
			continue
		}
		trial.Close()
		s.Cleanup(func() { lock.Close() })
		return address
	}
	s.Inconclusive("find a free loopback port: %v", err)
	return ""
}

// serve serves handler at a reserved address until the check ends, or the server is closed.
func (s *scene) serve(address string, handler http.Handler) *http.Server {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		s.Inconclusive("listen: %v", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	s.Cleanup(func() { server.Close() })
	return server
}
