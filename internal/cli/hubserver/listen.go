package hubserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	// DefaultListen is where a hub listens, and where the other commands look for one.
	DefaultListen = "127.0.0.1:7777"
	// shutdownGrace is how long requests in progress get to finish.
	shutdownGrace          = 10 * time.Second
	certificateReloadEvery = time.Minute
)

// Listen opens the address of a --listen. An open hub may have only one on loopback.
func Listen(address string, open bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || address == "" {
		return nil, fmt.Errorf("--listen %q is not an address such as %s", address, DefaultListen)
	}
	if open && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("an open hub listens on loopback only, not on %s; drop --open to use tokens", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// LocalURL is the listener's URL for a client on this machine.
func LocalURL(listener net.Listener, secure bool) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// Serve serves until ctx ends. Then it calls stopping, and gives the requests in progress time to finish.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, stopping func()) error {
	failed := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stopping()
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	return server.Shutdown(grace)
}

// renewedCertificate follows its files, so that a renewal needs no restart.
type renewedCertificate struct {
	certFile, keyFile string

	mu     sync.Mutex
	loaded time.Time
	pair   *tls.Certificate
}

func (c *renewedCertificate) load() error {
	c.loaded = time.Now()
	cert, certErr := userfile.Read(c.certFile, 1<<20)
	key, keyErr := userfile.Read(c.keyFile, 1<<20)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		c.pair = &pair
	}
	return err
}

func (c *renewedCertificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) > certificateReloadEvery {
		_ = c.load() // halfway through a renewal the files do not match, and the old pair still serves
	}
	return c.pair, nil
}
