package service

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// relaxTimers lets the kernel end our sleeps up to a millisecond late. While any goroutine works,
// a thread of Go's runtime otherwise wakes every 70 µs, which can cost a sixth of our CPU time.
// A build with cgo can't do this, and runs as it is.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}
