package store

import (
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// logStep is how much a log grows at once. Each step costs about five blocks of the file system's
// journal, and a start pays for a whole step at once.
const logStep = 128 << 10

// page is the least that a sync writes.
const page = 4096

var zeros [logStep]byte

// A logFile is one of Pebble's write-ahead logs, with zeros written ahead of its end. A sync that
// changes a file's size or gives it a block also commits the file system's journal, which on ext4
// writes four times as much. Reserving the blocks wouldn't help: their first write is journalled too.
//
// Readers take the zeros as they take what a recycled log holds of its former life.
type logFile struct {
	*guardedFile
	written, size int64
}

// asLog returns f as it is unless it is a log. Pebble writes those from their start.
func asLog(f *guardedFile) vfs.File {
	if !strings.HasSuffix(f.name, logSuffix) {
		return f
	}
	info, err := f.Stat()
	if err != nil {
		f.guard.halt(err)
	}
	f.guard.logEnd.Store(0)
	return &logFile{guardedFile: f, size: info.Size()}
}

func (f *logFile) Write(p []byte) (int, error) {
	n, err := f.guardedFile.Write(p)
	f.written += int64(n)
	f.guard.logEnd.Store(f.written)
	if f.written > f.size {
		// The zeros only save wear, so a full disk does without them.
		filled, err := f.File.WriteAt(zeros[f.written%logStep:], f.written)
		if err != nil && !outOfSpace(err) {
			f.guard.halt(err)
		}
		f.size = f.written + int64(filled)
	}
	return n, err
}

// fillPage lengthens a commit to the end of its last page in the log, if another one of its size would
// otherwise write a page more. The filling goes nowhere else.
func (g *guard) fillPage(b *pebble.Batch) error {
	size := int64(maxHeader + b.Len())
	left := -(g.logEnd.Load() + size) & (page - 1)
	if size > blockSize || left >= size%page {
		return nil
	}
	if left -= 2; left > 127 { // a kind and a length, as a varint, come first
		left--
	}
	if left < 0 {
		return nil
	}
	return b.LogData(zeros[:left], nil)
}
