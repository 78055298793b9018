package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
)

// CanHalfClose reports whether requests go straight to the hub, with no TLS.
func (c *Client) CanHalfClose() bool {
	request, err := http.NewRequest(http.MethodGet, c.Hub.URL, nil)
	if err != nil {
		return false
	}
	proxy, err := c.HTTP.Proxy(request)
	return request.URL.Scheme == "http" && proxy == nil && err == nil
}

// sendAndHalfClose does what netcat and some proxies do, and net/http cannot. Many servers take that for a client
// which has left, and give up their work. The connection lasts until the request's context ends.
// It sends all the requests at once, and returns the answer to the last.
func sendAndHalfClose(requests ...*http.Request) (*http.Response, error) {
	request := requests[len(requests)-1]
	address := net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80"))
	conn, err := new(net.Dialer).DialContext(request.Context(), "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(request.Context(), func() { _ = conn.Close() })
	var all bytes.Buffer
	for _, each := range requests {
		if err := each.Write(&all); err != nil {
			return nil, err
		}
	}
	if _, err := all.WriteTo(conn); err != nil {
		return nil, err
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return nil, err
	}
	answers := bufio.NewReader(io.LimitReader(conn, MaxAnswerBytes))
	for _, earlier := range requests[:len(requests)-1] {
		response, err := http.ReadResponse(answers, earlier)
		if err != nil {
			return nil, err
		}
		response.Body.Close() // which reads it to its end
	}
	return http.ReadResponse(answers, request)
}

// halfClosed sends a request, behind a GET of the target ahead if there is one.
func (c *Client) halfClosed(request *http.Request, ahead string) (*http.Response, error) {
	if ahead == "" {
		return sendAndHalfClose(request)
	}
	first, err := http.NewRequest(http.MethodGet, c.Hub.URL+ahead, nil)
	if err != nil {
		return nil, err
	}
	first.Header, first.Host = request.Header, request.Host
	return sendAndHalfClose(first, request)
}
