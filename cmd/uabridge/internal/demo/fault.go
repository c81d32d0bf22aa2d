package demo

import (
	"sync"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
)

// longestFault bounds the values in flight, all of which the checker has in memory.
const longestFault = 10 * time.Minute

// fault is a cable that the tour and the page's buttons can pull.
type fault struct {
	*cable.Cable
	output       *output
	begins, ends string // what the output says

	mu     sync.Mutex
	repair *time.Timer // nil while the cable is whole
}

func (f *fault) active() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.repair != nil
}

func (f *fault) set(active bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case active && f.repair == nil:
		f.Cut()
		f.repair = time.AfterFunc(longestFault, func() { f.set(false) })
		f.output.line("%s", f.begins)
	case !active && f.repair != nil:
		f.Restore()
		f.repair.Stop()
		f.repair = nil
		f.output.line("%s", f.ends)
	}
}
