package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/opcua/term"
)

// story is the demo's output, which several goroutines tell.
type story struct {
	mu      sync.Mutex
	out     io.Writer
	unheard context.CancelFunc // called when nobody reads any more, as in `uabridge demo | head`
}

// print writes a line as it is, except for what would act on a terminal: anyone may publish to the UNS.
func (s *story) print(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := fmt.Fprintln(s.out, term.SafeLines(fmt.Sprintf(format, args...))); err != nil {
		s.unheard()
	}
}

// tell says what happens now.
func (s *story) tell(format string, args ...any) {
	s.print("%s  %s", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// chapter starts a new subject.
func (s *story) chapter(format string, args ...any) {
	s.print("\n%s  %s", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// detail adds a line to what was told last.
func (s *story) detail(format string, args ...any) {
	s.print("            "+format, args...)
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }
