package transport

import (
	"crypto/tls"
	"net/http"
)

// TLSConfig returns a copy of the client's TLS settings, for a caller that makes its own connections.
func (c *Client) TLSConfig() *tls.Config {
	return c.http.Transport.(*http.Transport).TLSClientConfig.Clone()
}
