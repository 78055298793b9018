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
	status int
	body   []byte
	took   time.Duration
}

// ready connects where that is needed. The connection ends with ctx.
func (c *conn) ready(ctx context.Context) error {
	if c.socket != nil && time.Since(c.lastUsed) < maxIdle {
		return nil
	}
	c.close()
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	dial := dialer.DialContext
	if c.hub.tls != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: c.hub.tls}).DialContext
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
	return answer{response.StatusCode, c.body.Bytes(), c.lastUsed.Sub(c.sentAt)}, nil
}

func (c *conn) exchange(ctx context.Context, request []byte) (answer, error) {
	if err := c.send(ctx, request); err != nil {
		return answer{}, err
	}
	return c.receive()
}

// call is exchange for an answer that must have the given status. It decodes the body unless into is nil.
func (c *conn) call(ctx context.Context, request []byte, status int, into any) (answer, error) {
	a, err := c.exchange(ctx, request)
	if err != nil {
		return a, err
	}
	if a.status != status {
		return a, c.wrong(a, fmt.Sprint("status ", status))
	}
	if into != nil && json.Unmarshal(a.body, into) != nil {
		return a, c.wrong(a, "the JSON that the specification describes")
	}
	return a, nil
}

func (c *conn) wrong(a answer, want string) error {
	body := textsafe.Cut(c.hub.redact(strings.TrimSpace(string(a.body))), 200)
	return fmt.Errorf("%s: wanted %s, got %d %s", c.requestLine(), want, a.status, textsafe.Line(body))
}

func (c *conn) broken(err error) error {
	c.close()
	return fmt.Errorf("%s: %s", c.requestLine(), textsafe.Line(c.hub.redact(err.Error())))
}

func (c *conn) requestLine() []byte {
	line, _, _ := bytes.Cut(c.request, []byte(" HTTP/1.1"))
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
