package service

import (
	"bytes"
	"sync"
)

const recentBytes = 128 << 10

// recentLog keeps the log's last lines for `uabridge support`, since a container has no journal.
type recentLog struct {
	mu           sync.Mutex
	older, newer []byte
}

// Write takes one whole line.
func (r *recentLog) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.newer) >= recentBytes {
		r.older, r.newer = r.newer, nil
	}
	r.newer = append(r.newer, line...)
	return len(line), nil
}

func (r *recentLog) text() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Join([][]byte{r.older, r.newer}, nil)
}
