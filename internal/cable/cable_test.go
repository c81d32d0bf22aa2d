package cable

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// toEcho lays a cable to a server that repeats what it hears.
func toEcho(t *testing.T) *Cable {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	c, err := New(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func dial(t *testing.T, c *Cable) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", c.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// expect sends four bytes, and checks that the connection is "live", "silent" or "closed".
func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	wait := 30 * time.Second
	if want == "silent" {
		wait = 100 * time.Millisecond
	}
	_ = conn.SetDeadline(time.Now().Add(wait))
	_, _ = conn.Write([]byte("ping"))
	got := "live"
	if _, err := io.ReadFull(conn, make([]byte, 4)); errors.Is(err, os.ErrDeadlineExceeded) {
		got = "silent"
	} else if err != nil {
		got = "closed"
	}
	if got != want {
		t.Fatalf("the connection is %s, want %s", got, want)
	}
}

func TestCutClosesOldAndNewConnectionsUntilRestore(t *testing.T) {
	c := toEcho(t)
	old := dial(t, c)
	expect(t, old, "live")
	c.Cut()
	expect(t, old, "closed")
	expect(t, dial(t, c), "closed")
	c.Restore()
	expect(t, dial(t, c), "live")
	if up, down := c.Bytes(); up != 8 || down != 8 {
		t.Fatalf("counted %d bytes up and %d down, want 8 each", up, down)
	}
}

func TestSilenceEndsOnlyConnectionsThatLostBytes(t *testing.T) {
	c := toEcho(t)
	busy, idle := dial(t, c), dial(t, c)
	expect(t, busy, "live")
	expect(t, idle, "live")
	c.Silence()
	expect(t, busy, "silent")
	expect(t, dial(t, c), "silent")
	for deadline := time.Now().Add(30 * time.Second); lostLinks(c) < 2 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	c.Restore()
	expect(t, busy, "closed")
	expect(t, idle, "live")
}

func lostLinks(c *Cable) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for l := range c.links {
		if l.lost {
			n++
		}
	}
	return n
}

func TestATargetMustBeALoopbackAddress(t *testing.T) {
	if _, err := New("plc.invalid:4840"); err == nil {
		t.Fatal("a host name was accepted")
	}
}

func TestAStallLosesNoByte(t *testing.T) {
	c := toEcho(t)
	conn := dial(t, c)
	c.Stall()
	expect(t, conn, "silent")
	c.Restore()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadFull(conn, make([]byte, 4)); err != nil {
		t.Fatalf("what was sent during the stall: %v", err)
	}
	expect(t, conn, "live")
}

func TestAThinCableTakesItsTime(t *testing.T) {
	c := toEcho(t)
	c.SetSpeed(Speed{BytesPerSecond: 100_000, Delay: 50 * time.Millisecond})
	conn, began := dial(t, c), time.Now()
	_, _ = conn.Write(make([]byte, 10_000))
	_, err := io.ReadFull(conn, make([]byte, 10_000))
	if took := time.Since(began); err != nil || took < 200*time.Millisecond {
		t.Errorf("10 kB came back after %s: %v", took, err)
	}
}
