package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
)

const (
	requestTimeout = 90 * time.Second
	maxIdle        = time.Second // servers close idle connections, some after only a few seconds
	maxAnswerBytes = 16 << 20
)

// A conn is one HTTP/1.1 connection, used by one goroutine at a time. http.Client would spend about as
// much CPU as the hub under test, and does not say when a wait has been sent.
type conn struct {
	hub      *hub
	socket   net.Conn
	unwatch  func() bool
	reader   *bufio.Reader
	body     bytes.Buffer
	request  []byte
	sentAt   time.Time
	lastUsed time.Time
}

// An answer's body is valid until its connection is used again.
type answer struct {
	hub     *hub
	request []byte
	status  int
	body    []byte
	took    time.Duration
}

// ready connects where that is needed. The connection ends with ctx.
func (c *conn) ready(ctx context.Context) error {
	if c.socket != nil && time.Since(c.lastUsed) < maxIdle {
		return nil
	}
	c.close()
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	dial := dialer.DialContext
	if c.hub.secure {
		config := c.hub.client.HTTP.TLSClientConfig.Clone()
		config.NextProtos = []string{"http/1.1"}
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	}
	socket, err := dial(ctx, "tcp", c.hub.address)
	if err != nil {
		return err
	}
	c.socket, c.reader, c.lastUsed = socket, bufio.NewReader(socket), time.Now()
	c.unwatch = context.AfterFunc(ctx, func() { socket.Close() })
	return nil
}

func (c *conn) close() {
	if c.socket != nil {
		c.unwatch()
		c.socket.Close()
		c.socket = nil
	}
}

func (c *conn) send(ctx context.Context, request []byte) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	c.request, c.sentAt = request, time.Now()
	_ = c.socket.SetDeadline(c.sentAt.Add(requestTimeout)) // fails only on a closed socket, as the write then does
	if _, err := c.socket.Write(request); err != nil {
		return c.broken(err)
	}
	return nil
}

func (c *conn) receive() (answer, error) {
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return answer{}, c.broken(err)
	}
	c.body.Reset()
	if _, err := c.body.ReadFrom(io.LimitReader(response.Body, maxAnswerBytes+1)); err != nil {
		return answer{}, c.broken(err)
	}
	if c.body.Len() > maxAnswerBytes {
		return answer{}, c.broken(fmt.Errorf("the answer is over %d bytes", maxAnswerBytes))
	}
	c.lastUsed = time.Now()
	if response.Close {
		c.close()
	}
	return answer{c.hub, c.request, response.StatusCode, c.body.Bytes(), c.lastUsed.Sub(c.sentAt)}, nil
}

func (c *conn) exchange(ctx context.Context, request []byte) (answer, error) {
	if err := c.send(ctx, request); err != nil {
		return answer{}, err
	}
	return c.receive()
}

func (c *conn) call(ctx context.Context, request []byte, status int, into any) (answer, error) {
	a, err := c.exchange(ctx, request)
	if err != nil {
		return a, err
	}
	return a, a.expect(status, into)
}

func (c *conn) broken(err error) error {
	c.close()
	return answer{hub: c.hub, request: c.request}.failed(err)
}

// expect returns an error unless the answer has the given status. It decodes the body unless into is nil.
func (a answer) expect(status int, into any) error {
	if a.status != status {
		return a.wrong(fmt.Sprint("status ", status))
	}
	if into != nil && json.Unmarshal(a.body, into) != nil {
		return a.wrong("the JSON that the specification describes")
	}
	return nil
}

func (a answer) expectPing() error {
	var ping struct{ Pending float64 }
	if a.expect(http.StatusOK, &ping) != nil || ping.Pending < 1 {
		return a.wrong("a ping")
	}
	return nil
}

func (a answer) wrong(want string) error {
	body := textsafe.Cut(a.hub.redact(strings.TrimSpace(string(a.body))), 200)
	return fmt.Errorf("%s: wanted %s, got %d %s", requestLine(a.request), want, a.status, textsafe.Line(body))
}

func (a answer) failed(err error) error {
	return fmt.Errorf("%s: %s", requestLine(a.request), textsafe.Line(a.hub.redact(err.Error())))
}

func requestLine(request []byte) []byte {
	line, _, _ := bytes.Cut(request, []byte(" HTTP/1.1"))
	return line
}

type pool []*conn

func (h *hub) newPool(size int) pool {
	p := make(pool, size)
	for i := range p {
		p[i] = &conn{hub: h}
	}
	return p
}

// ready connects one by one, which keeps within any listen queue.
func (p pool) ready(ctx context.Context) error {
	for _, c := range p {
		if err := c.ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p pool) close() {
	for _, c := range p {
		c.close()
	}
}
