package callback

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// post sends a push through the relay, and returns both ends once the receiver has read it.
func post(t *testing.T) (hub, receiver net.Conn) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := Listen(Config{})
	must(err)
	t.Cleanup(server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()

	target := server.Expose(listener.Addr().String()) + "/in?own=a%20b"
	sent, err := http.NewRequest(http.MethodPost, target, strings.NewReader("ping"))
	must(err)
	hub, err = net.Dial("tcp", sent.URL.Host)
	must(err)
	t.Cleanup(func() { hub.Close() })
	must(sent.Write(hub))

	receiver, err = listener.Accept()
	must(err)
	t.Cleanup(func() { receiver.Close() })
	got, err := http.ReadRequest(bufio.NewReader(receiver))
	must(err)
	body, err := io.ReadAll(got.Body)
	must(err)
	if string(body) != "ping" || got.RequestURI != sent.URL.RequestURI() {
		t.Fatalf("the receiver got %q at %s", body, got.RequestURI)
	}
	return hub, receiver
}

func TestTheHubGetsTheReceiversBytesAndThenItsClose(t *testing.T) {
	for _, answer := range []string{"", "HTTP/1.1 2", "220 mail ready\r\n", "HTTP/1.1 599 Odd\r\n\r\nbody"} {
		hub, receiver := post(t)
		_, _ = io.WriteString(receiver, answer)
		receiver.Close()
		if got, err := io.ReadAll(hub); string(got) != answer || err != nil {
			t.Errorf("the hub got %q and %v, want %q and a close", got, err, answer)
		}
	}
}

func TestTheHubGetsTheReceiversReset(t *testing.T) {
	hub, receiver := post(t)
	Reset(receiver)
	if got, err := io.ReadAll(hub); len(got) > 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the hub got %q and %v, want a reset", got, err)
	}
}

func TestASilentReceiverSeesTheHubGiveUp(t *testing.T) {
	hub, receiver := post(t)
	hub.Close()
	if got, err := io.ReadAll(receiver); len(got) > 0 || err != nil {
		t.Errorf("the receiver got %q and %v, want a close", got, err)
	}
}
