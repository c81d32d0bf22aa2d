package reverse

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
)

func expect(t *testing.T, uri string, log io.Writer) *Line {
	line, err := Expect("127.0.0.1:0", uri, zerolog.New(log))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(line.Close)
	return line
}

func (l *Line) dial(t *testing.T, message []byte) net.Conn {
	conn, err := net.Dial("tcp", l.port.listener.Addr().String())
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Write(message)
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func awaitDrop(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout - time.Second))
	_, err := conn.Read(make([]byte, 1))
	if failure, ok := errors.AsType[net.Error](err); err == nil || ok && failure.Timeout() {
		t.Fatalf("the call goes on: %v", err)
	}
}

func TestEachCallGoesToItsLineAndAStrangerIsDroppedAndLoggedOnce(t *testing.T) {
	var log strings.Builder
	a, b := expect(t, "urn:a", &log), expect(t, "urn:b", &log)
	for range 3 {
		for _, message := range []string{
			string(cable.ReverseHello("urn:c\n", "")), "GET / HTTP/1.1\r\n", "RHEF\xff\xff\xff\x7f", "RHEF\x0c\x00\x00\x00\xff\xff\xff\x7f",
		} {
			awaitDrop(t, a.dial(t, []byte(message)))
		}
	}
	_, err := a.Next(t.Context(), 0)
	if !errors.Is(err, ErrNoCall) || !strings.Contains(err.Error(), `127.0.0.1, as "urn:c\n"`) || strings.Count(log.String(), "dropping") != 2 {
		t.Errorf("%v, with the log:\n%s", err, log.String())
	}
	b.dial(t, cable.ReverseHello("urn:b", "opc.tcp://b"))
	a.dial(t, cable.ReverseHello("urn:a", ""))
	for line, url := range map[*Line]string{a: "", b: "opc.tcp://b"} {
		if call, err := line.Next(t.Context(), wait.Patience); err != nil || call.URL != url {
			t.Errorf("%s got %+v, %v", line.uri, call, err)
		}
	}
}

func TestSilentCallersKeepNoServerOut(t *testing.T) {
	line := expect(t, "urn:a", io.Discard)
	first := line.dial(t, nil)
	for range maxUnnamed {
		line.dial(t, nil)
	}
	awaitDrop(t, first)
	line.dial(t, cable.ReverseHello("urn:a", ""))
	if _, err := line.Next(t.Context(), wait.Patience); err != nil {
		t.Error(err)
	}
}
