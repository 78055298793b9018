package transport

import (
	"bufio"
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
func sendAndHalfClose(request *http.Request) (*http.Response, error) {
	address := net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80"))
	conn, err := new(net.Dialer).DialContext(request.Context(), "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(request.Context(), func() { _ = conn.Close() })
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(io.LimitReader(conn, MaxAnswerBytes)), request)
}
