// Package callback is the one listener through which a hub reaches the receivers of all push checks,
// and a hosted receiver the scripted hubs.
package callback

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Config says where to listen and how the hub gets there. The zero value is a free port on loopback.
type Config struct {
	Listen string
	// URL is the listener's address as the hub sees it.
	URL string
	// Cert and Key are PEM, and turn on TLS.
	Cert, Key []byte
}

// Server passes each request on to the handler whose unguessable name is in its path.
type Server struct {
	base     string
	server   *http.Server
	handlers sync.Map
	// Dropped counts the requests that could not be passed on, for lack of files.
	Dropped atomic.Int64
}

// Listen starts a server.
func Listen(config Config) (*Server, error) {
	scheme := "http"
	var secure *tls.Config
	if config.Cert != nil || config.Key != nil {
		pair, err := tls.X509KeyPair(config.Cert, config.Key)
		if err != nil {
			return nil, fmt.Errorf("the callback's certificate and its key: %w", err)
		}
		scheme, secure = "https", &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	listener, err := net.Listen("tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("the callback listener: %w", err)
	}
	s := &Server{base: cmp.Or(strings.TrimRight(config.URL, "/"), scheme+"://"+listener.Addr().String())}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	go func() { _ = s.server.Serve(listener) }() // ends with Close
	return s, nil
}

var quiet = log.New(io.Discard, "", 0)

// URL is the base of every URL that the server hands out.
func (s *Server) URL() string { return s.base }

// Close stops the server.
func (s *Server) Close() { _ = s.server.Close() }

// Handle returns the URL at which the hub reaches the handler.
func (s *Server) Handle(handler http.Handler) string { return s.HandleAs(rand.Text(), handler) }

// HandleAs is Handle with a name that the caller chooses. It replaces the handler that had it.
func (s *Server) HandleAs(name string, handler http.Handler) string {
	s.handlers.Store(name, handler)
	return s.base + "/" + name
}

// Expose returns the URL at which the hub reaches a worker's loopback listener.
func (s *Server) Expose(address string) string { return s.ExposeAs(rand.Text(), address) }

// ExposeAs is Expose with a name that the caller chooses.
func (s *Server) ExposeAs(name, address string) string {
	return s.HandleAs(name, relay{address, &s.Dropped})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any segment, since a proxy in front may or may not strip the prefix of the callback URL.
	for segment := range strings.SplitSeq(r.URL.Path, "/") {
		if handler, ok := s.handlers.Load(segment); ok {
			handler.(http.Handler).ServeHTTP(w, r)
			return
		}
	}
	http.NotFound(w, r)
}
