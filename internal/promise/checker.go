package promise

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// A Checker compares what a plant made with what the UNS holds.
type Checker struct {
	mu         sync.Mutex
	tags       map[string]*tag
	gaps       []gap
	allowed    []allowance
	others     map[moment]string    // the payloads of gap, status and quality messages
	folders    map[string][]*folder // by location, in the order of their first heartbeats
	arrivals   []arrival
	replaced   int  // data folders
	exclusive  bool // see ForbidOtherValues
	read       int64
	late       int64
	delivered  int64
	repeated   int64
	forgotten  int64    // of the values made
	violations []string // the first few
	violated   int
}

type moment struct {
	topic string
	ms    int64
}

// New returns a Checker that knows no tag and allows no gap.
func New() *Checker {
	return &Checker{tags: map[string]*tag{}, others: map[moment]string{}, folders: map[string][]*folder{}}
}

// ForbidOtherValues makes a value a violation if its topic is none of the checker's tags.
func (c *Checker) ForbidOtherValues() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exclusive = true
}

const maxFindings = 10

func (c *Checker) violate(format string, args ...any) {
	if c.violated++; c.violated <= maxFindings {
		c.violations = append(c.violations, fmt.Sprintf(format, args...))
	}
}

// Read takes the next message of the UNS. It keeps no reference to it.
func (c *Checker) Read(m uns.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	at := place{m.Partition, c.read, m.Time}
	c.read++
	if t := c.tags[m.Topic]; t != nil {
		err = c.readValue(t, m, at)
	} else {
		err = c.readOther(m, at)
	}
	if err != nil {
		c.violate("%s %s at offset %d: %v", m.Topic, m.Payload, m.Offset, err)
	}
}

// Follow reads the UNS from its start until ctx ends. It waits for a broker or a topic that isn't
// there, and returns the last reason for waiting, if any.
func (c *Checker) Follow(ctx context.Context, o uns.Options) (problem error) {
	next := map[int32]int64{}
	for {
		err := uns.Read(ctx, o, time.Time{}, time.Time{}, func(m uns.Message) error {
			if m.Offset >= next[m.Partition] {
				next[m.Partition], problem = m.Offset+1, nil
				c.Read(m)
			}
			return nil
		})
		select {
		case <-ctx.Done():
			return problem
		case <-time.After(100 * time.Millisecond):
			problem = err
		}
	}
}

func (c *Checker) readValue(t *tag, m uns.Message, at place) error {
	ms, value, ok := splitValue(m.Payload)
	if !ok {
		return errors.New("the payload isn't in the form of a value")
	}
	if t.forgottenMS != 0 && ms <= t.forgottenMS {
		c.repeated++
		return nil
	}
	if t.log != nil {
		n, fresh, err := t.log.identify(m, ms, value)
		if fresh {
			c.noteArrival(t, m, ms, at)
		}
		if n < 0 {
			return err
		}
		_, misplaced := c.deliver(t, n, ms)
		return errors.Join(err, misplaced)
	}
	n, err := t.step(ms, value)
	if err != nil || n < 0 {
		return err
	}
	first, err := c.deliver(t, n, ms)
	if first {
		c.noteArrival(t, m, ms, at)
	}
	return err
}

// deliver counts a copy of a step's value.
func (c *Checker) deliver(t *tag, n int, ms int64) (first bool, err error) {
	if n >= t.next {
		if n > t.next {
			t.holes = append(t.holes, run{t.next, n})
		}
		t.next, t.latestMS = n+1, ms
		c.delivered++
		return true, nil
	}
	i := slices.IndexFunc(t.holes, func(h run) bool { return h.from <= n && n < h.to })
	if i < 0 {
		c.repeated++
		return false, nil
	}
	c.delivered++
	t.holes = slices.Replace(t.holes, i, i+1, without(t.holes[i:i+1], run{n, n + 1})...)
	if slices.ContainsFunc(c.gaps, func(g gap) bool { return g.concerns(t) && g.has(ms) }) {
		return true, nil
	}
	return true, fmt.Errorf("out of order: it first arrives after the value of %d", t.latestMS)
}

// splitValue accepts only the exact form that UMH's historian needs.
func splitValue(payload []byte) (ms int64, value []byte, ok bool) {
	rest, opened := bytes.CutPrefix(payload, []byte(`{"timestamp_ms":`))
	digits, rest, _ := bytes.Cut(rest, []byte(`,"value":`))
	value, closed := bytes.CutSuffix(rest, []byte("}"))
	ms, err := strconv.ParseInt(string(digits), 10, 64)
	return ms, value, opened && closed && err == nil
}

func (c *Checker) readOther(m uns.Message, where place) error {
	location, contract, name, _ := uns.SplitTopic(m.Topic)
	switch contract {
	case uns.ContractHeartbeat:
		return c.readHeartbeat(location, m.Payload, where)
	case uns.ContractGap, uns.ContractStatus, uns.ContractQuality, uns.ContractRecovered:
	default:
		if c.exclusive {
			return errors.New("a value under a wrong topic: the plant has no such tag")
		}
		return nil
	}
	var g uns.Gap // the others have its timestamp
	if err := json.Unmarshal(m.Payload, &g); err != nil {
		return err
	}
	at := moment{m.Topic, g.TimestampMS}
	if before, seen := c.others[at]; seen {
		if before != string(m.Payload) {
			return fmt.Errorf("two contents: it was %s before", before)
		}
		return nil
	}
	c.others[at] = string(m.Payload)
	if contract != uns.ContractGap {
		return nil
	}
	if g.Cause != name || g.FromMS > g.UntilMS {
		return errors.New("a gap's cause must be its topic's name, and its span must not be empty")
	}
	c.gaps = append(c.gaps, gap{g, span{g.FromMS, g.UntilMS}, where, location})
	return nil
}
