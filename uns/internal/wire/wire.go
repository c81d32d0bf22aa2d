// Package wire makes the TCP connections to brokers. It counts and paces their bytes below TLS,
// and judges time by progress: a connection that moves bytes, however slowly, is never late.
// It knows nothing of Kafka's protocol.
package wire

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// ErrSilent is the cause of a watched context's end when no byte moved in time.
var ErrSilent = errors.New("no answer in time")

// Slowest is the rate, in bytes a second, below which a link counts as dead.
const Slowest = 100

const (
	packet   = 1400     // paced writes of less would spend the uplink on TCP's own headers
	maxSlice = 64 << 10 // a larger write would hide its progress
)

// Meter counts and paces the bytes of all connections that it dialled.
type Meter struct {
	sent, received atomic.Int64
	dials          atomic.Int64
	began          time.Time
	moved          atomic.Int64  // when a byte last moved, as a time.Duration since began
	pace           *rate.Limiter // nil for no limit
	slice          int           // the most that is written at once
}

// NewMeter returns a Meter that lets maxRate bytes a second out, or any number if that is 0.
func NewMeter(maxRate int64) *Meter {
	m := &Meter{began: time.Now(), slice: maxSlice}
	if maxRate > 0 {
		m.slice = int(min(max(maxRate/20, packet), maxRate, maxSlice))
		m.pace = rate.NewLimiter(rate.Limit(maxRate), m.slice)
	}
	return m
}

// Sent is the number of bytes written so far.
func (m *Meter) Sent() int64 { return m.sent.Load() }

// Received is the number of bytes read so far.
func (m *Meter) Received() int64 { return m.received.Load() }

// Dials is the number of connections made so far.
func (m *Meter) Dials() int64 { return m.dials.Load() }

func (m *Meter) count(counter *atomic.Int64, n int) {
	if n > 0 {
		counter.Add(int64(n))
		m.moved.Store(int64(time.Since(m.began)))
	}
}

// Watch returns a context that ends with ErrSilent once no byte has moved for patience.
func (m *Meter) Watch(ctx context.Context, patience time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var check func()
	var timer atomic.Pointer[time.Timer]
	check = func() {
		quiet := time.Since(m.began) - time.Duration(m.moved.Load())
		if quiet >= patience {
			cancel(ErrSilent)
		} else if ctx.Err() == nil {
			timer.Store(time.AfterFunc(patience-quiet, check))
		}
	}
	timer.Store(time.AfterFunc(patience, check))
	return ctx, func() {
		cancel(nil)
		timer.Load().Stop()
	}
}

// Dial connects to address within ctx. When life ends the connection is reset, so that the kernel
// doesn't go on sending what was given up.
func (m *Meter) Dial(ctx, life context.Context, address string) (net.Conn, error) {
	dialled, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	m.dials.Add(1)
	c := &conn{Conn: dialled, meter: m}
	c.read.set, c.write.set = dialled.SetReadDeadline, dialled.SetWriteDeadline
	c.life, c.end = context.WithCancel(life)
	context.AfterFunc(c.life, func() {
		if tcp, ok := dialled.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // fails only if it is closed already
		}
		_ = dialled.Close()
	})
	return c, nil
}

type conn struct {
	net.Conn
	meter       *Meter
	life        context.Context
	end         context.CancelFunc
	read, write deadline
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.count(&c.meter.received, n)
	if n > 0 {
		c.read.renew()
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		slice := p[written:min(written+c.meter.slice, len(p))]
		if c.meter.pace != nil {
			if err := c.meter.pace.WaitN(c.life, len(slice)); err != nil {
				return written, net.ErrClosed
			}
		}
		c.write.renew()
		n, err := c.Conn.Write(slice)
		c.meter.count(&c.meter.sent, n)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *conn) Close() error {
	defer c.end()
	return c.Conn.Close()
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.read.start(t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.write.start(t) }
func (c *conn) SetDeadline(t time.Time) error      { return errors.Join(c.read.start(t), c.write.start(t)) }

// deadline starts again with each step of progress. One that was set in the past stays there:
// that is how a read or write is cancelled.
type deadline struct {
	set    func(time.Time) error
	mu     sync.Mutex
	length time.Duration
}

func (d *deadline) start(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.length = time.Until(t)
	return d.set(t)
}

func (d *deadline) renew() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.length > 0 {
		_ = d.set(time.Now().Add(d.length)) // the next read or write reports a closed connection
	}
}
