// Package transport sends the suite's requests to a hub, and records them.
package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	// MaxAnswerBytes bounds an answer after decompression.
	MaxAnswerBytes = 32 << 20
	maxHeaderBytes = 64 << 10
	// maxKeptRequestBytes bounds what an exchange keeps of a request.
	maxKeptRequestBytes = 128 << 10
)

// Client speaks to one hub. It follows no redirect, and repeats a request only as Patiently says.
type Client struct {
	// Hub is as New was given it.
	Hub check.HubEnv
	// HTTP has the TLS and proxy settings, for a caller that also makes its own connections.
	HTTP *http.Transport
	// Pace and Budget may be nil.
	Pace   *Pace
	Budget *Budget
}

// New fails where the certificates are unusable.
func New(hub check.HubEnv) (*Client, error) {
	config := &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(4)}
	if hub.CACert != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(hub.CACert) {
			return nil, errors.New("the CA file holds no PEM certificate")
		}
	}
	if hub.ClientCert != nil || hub.ClientKey != nil {
		pair, err := tls.X509KeyPair(hub.ClientCert, hub.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("the client certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &Client{Hub: hub, HTTP: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        config,
		MaxIdleConnsPerHost:    32,
		MaxResponseHeaderBytes: maxHeaderBytes,
		ExpectContinueTimeout:  time.Second,
		// Shorter than a server's, so that we never write to a connection as the server closes it.
		IdleConnTimeout: time.Second,
	}}, nil
}

// Inherit takes over the connections of a client that is done, if there is one and it had the same certificates.
// Those that nobody uses close by themselves, within a second.
func (c *Client) Inherit(done *Client) {
	if done != nil && bytes.Equal(done.Hub.CACert, c.Hub.CACert) && bytes.Equal(done.Hub.ClientCert, c.Hub.ClientCert) {
		c.HTTP = done.HTTP
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.HTTP.CloseIdleConnections() }

// Request is one request to the hub.
type Request struct {
	Method string
	// Target is the escaped path and query, relative to the base URL.
	Target string
	// Token is the bearer token, if there is one.
	Token string
	// Header adds to or replaces the usual headers; a name with no values removes one.
	Header http.Header
	Body   []byte
	// SplitAt, above 0, sends the body in two writes that are parted at that byte.
	SplitAt int
	// Between, if set, is called between those two writes, after a pause.
	Between func()
	// HalfClose closes the sending side of the connection once the request has left. See CanHalfClose.
	HalfClose bool
	// Ahead, with HalfClose, is the target of a GET that goes first on the connection, and whose answer is dropped.
	Ahead string
	// Chunked sends the body without saying its length.
	Chunked bool
	// Written, if set, is called each time that the request has left.
	Written func()

	// refusals counts the earlier attempts that got 429 or 503.
	refusals int
}

// Send makes one attempt. An exchange with status 0 comes with the error that explains it.
func (c *Client) Send(ctx context.Context, r Request, patience time.Duration) (*check.Exchange, error) {
	paced := c.Pace.awaitTurn(ctx, r)
	e := &check.Exchange{Method: r.Method, URL: c.Hub.URL + r.Target,
		RequestHeader: c.header(r), RequestBody: r.Body, Sent: time.Now()}
	e.Path, _, _ = strings.Cut(r.Target, "?")
	if len(r.Body) > maxKeptRequestBytes {
		e.RequestBody, e.RequestCut = r.Body[:maxKeptRequestBytes], true
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, &SilenceError{patience})
	defer cancel()
	err := c.exchange(ctx, r, e)
	e.Answered = time.Now()
	if err != nil {
		if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		e.Status, e.Err = 0, err.Error()
	}
	c.Pace.count(r, e, paced)
	return e, err
}

// SilenceError says that no whole answer came in time.
type SilenceError struct{ After time.Duration }

func (e *SilenceError) Error() string { return fmt.Sprintf("no answer within %v", e.After) }

// IsSilence reports that a request got no answer in time.
func IsSilence(err error) bool {
	_, silent := errors.AsType[*SilenceError](err)
	return silent
}

// IsHangUp reports that the other side closed or reset the connection, where an answer was due.
func IsHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

func (c *Client) header(r Request) http.Header {
	header := http.Header{"User-Agent": {"wakespec-conformance"}}
	if r.Body != nil {
		header.Set("Content-Type", "application/json")
	}
	maps.Copy(header, c.Hub.Headers)
	if r.Token != "" {
		header.Set("Authorization", "Bearer "+r.Token)
	}
	maps.Copy(header, r.Header)
	return header
}

func (c *Client) exchange(ctx context.Context, r Request, e *check.Exchange) error {
	// net/http sends a GET again where its connection breaks, so the error alone does not show that the hub had it.
	var left atomic.Bool
	defer func() { e.Written = left.Load() }()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		left.Store(true)
		if r.Written != nil {
			r.Written()
		}
	}})
	request, err := http.NewRequestWithContext(ctx, r.Method, e.URL, bytes.NewReader(r.Body))
	if err != nil {
		return err
	}
	request.Header, request.Host = e.RequestHeader, e.RequestHeader.Get("Host")
	if r.Chunked {
		request.ContentLength = -1
	}
	if r.SplitAt > 0 {
		head, tail := bytes.NewReader(r.Body[:r.SplitAt]), bytes.NewReader(r.Body[r.SplitAt:])
		request.Body = io.NopCloser(io.MultiReader(head, pause{r.Between}, tail))
	}
	roundTrip := c.HTTP.RoundTrip
	if r.HalfClose {
		roundTrip = func(request *http.Request) (*http.Response, error) { return c.halfClosed(request, r.Ahead) }
	}
	response, err := roundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	e.Status, e.ResponseHeader = response.StatusCode, response.Header
	e.ResponseBody, err = c.Budget.read(response)
	return err
}

// pause lets what was written so far arrive by itself.
type pause struct{ then func() }

func (p pause) Read([]byte) (int, error) {
	time.Sleep(100 * time.Millisecond)
	if p.then != nil {
		p.then()
	}
	return 0, io.EOF
}
