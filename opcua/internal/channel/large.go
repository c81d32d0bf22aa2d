package channel

import (
	"fmt"
	"os"
	"runtime"

	"github.com/gopcua/opcua/ua"
)

const (
	// A response past fileAbove goes to a file, where Config.TempDir allows that. asyncua puts all that
	// its queues hold into one notification, whatever limit it was given.
	fileAbove = 8 << 20
	// maxFileSize fits the address space of a 32-bit box.
	maxFileSize = 768 << 20
)

// A File holds the body of a large response, so that only the part that is being read takes memory.
type File struct {
	body    []byte
	cleanup runtime.Cleanup // for a response that nobody takes
}

// Forget frees the memory of what was read so far. The body can still be read.
func (f *File) Forget() { forget(f.body) }

// Close ends the body's life, once.
func (f *File) Close() {
	f.cleanup.Stop()
	unmap(f.body)
}

// spill is a response on its way into a file that has no name.
type spill struct {
	file *os.File
	err  error
}

func newSpill(dir string) *spill {
	file, err := os.CreateTemp(dir, ".response-")
	if err == nil {
		err = os.Remove(file.Name())
	}
	return &spill{file, err}
}

func (s *spill) add(parts ...[]byte) {
	for _, part := range parts {
		if s.err == nil {
			_, s.err = s.file.Write(part)
		}
	}
}

func (s *spill) finish(size int64) Reply {
	f := &File{}
	if s.err == nil {
		f.body, s.err = mapFile(s.file, int(size))
	}
	if s.err != nil {
		return Reply{Err: &fault{ua.StatusBadResponseTooLarge, fmt.Sprintf("%d bytes need room in the data folder: %v", size, s.err)}}
	}
	f.cleanup = runtime.AddCleanup(f, unmap, f.body)
	return Reply{Body: f.body, File: f}
}

func (s *spill) close() {
	if s != nil {
		_ = s.file.Close() // the mapping needs neither it nor what it may have failed to write back
	}
}
