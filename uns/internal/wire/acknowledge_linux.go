package wire

import (
	"net"

	"golang.org/x/sys/unix"
)

// AcknowledgeNow makes the kernel acknowledge at once what a connection from Dial has received.
// It only saves time, so it may fail.
func AcknowledgeNow(dialled net.Conn) {
	if raw, err := dialled.(*conn).Conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
}
