//go:build unix

package channel

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapFile(file *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
}

// These two fail only for what isn't a mapping.
func forget(body []byte) { _ = unix.Madvise(body, unix.MADV_DONTNEED) }
func unmap(body []byte)  { _ = unix.Munmap(body) }
