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

// output is the demo's text, which several goroutines write.
type output struct {
	mu      sync.Mutex
	out     io.Writer
	unheard context.CancelFunc // called when nobody reads any more, as in `uabridge demo | head`
}

// print writes a line as it is, except for what would act on a terminal: anyone may publish to the UNS.
func (s *output) print(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := fmt.Fprintln(s.out, term.SafeLines(fmt.Sprintf(format, args...))); err != nil {
		s.unheard()
	}
}

// line says what happens now.
func (s *output) line(format string, args ...any) {
	s.print("%s  %s", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// heading starts a new subject.
func (s *output) heading(format string, args ...any) {
	s.print("\n%s  %s", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// detail adds a line to what was told last.
func (s *output) detail(format string, args ...any) {
	s.print("            "+format, args...)
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }
