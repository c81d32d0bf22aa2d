package promise

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// steps are the moments at which some tags changed together, numbered from 0.
type steps struct {
	times []int64              // Unix milliseconds, rising; 0 for a count that hasn't been seen
	value func(tag, n int) any // nil for Counters, whose times are learned
	first int                  // the count of step 0, or how many steps were forgotten
}

type tag struct {
	*steps
	topic, location, name string
	index                 int        // among the tags of its steps
	values                []any      // given to Made
	next                  int        // the step after the latest that arrived
	holes                 []run      // the steps before next that didn't
	latestMS              int64      // the timestamp with which the step before next arrived
	log                   *changeLog // given to Sampled
	forgottenMS           int64      // the time of the last step that Forget dropped
}

func (c *Checker) addTags(topics []string, s *steps) {
	for i, topic := range topics {
		location, _, name, ok := uns.SplitTopic(topic)
		if !ok || c.tags[topic] != nil {
			c.violate("the test names %q, which is no topic or was named before", topic)
		}
		c.tags[topic] = &tag{steps: s, topic: topic, location: location, name: name, index: i}
	}
}

// Made notes one value of a topic: a number, Boolean or string. Call it before the server has the
// value. A topic's values must be a millisecond or more apart, and each is remembered.
func (c *Checker) Made(topic string, at time.Time, value any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tags[topic]
	if t == nil {
		c.addTags([]string{topic}, &steps{value: func(_, n int) any { return t.values[n] }})
		t = c.tags[topic]
	}
	if len(t.values) != len(t.times) || len(t.times) > 0 && t.times[len(t.times)-1] >= at.UnixMilli() {
		c.violate("the test makes %s at %d, which isn't after its last value", topic, at.UnixMilli())
		return
	}
	t.times, t.values = append(t.times, at.UnixMilli()), append(t.values, value)
}

// A Series is some tags that the caller changes together, in steps.
type Series struct {
	checker *Checker
	steps   *steps
}

// Series adds tags whose values follow from their index in topics and the step's number. With a nil
// value, each tag's value is that number. A server reports only changes, so no tag may have the
// same value twice running.
func (c *Checker) Series(topics []string, value func(tag, n int) any) *Series {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value == nil {
		value = func(_, n int) any { return float64(n) }
	}
	s := &Series{checker: c, steps: &steps{value: value}}
	c.addTags(topics, s.steps)
	return s
}

// Next notes a step, and returns its number and the source timestamp to give its values: now, or a
// millisecond after the last step. Call it before the server has the values.
func (s *Series) Next(now time.Time) (n int, at time.Time) {
	s.checker.mu.Lock()
	defer s.checker.mu.Unlock()
	ms, n := now.UnixMilli(), len(s.steps.times)
	if n > 0 {
		ms = max(ms, s.steps.times[n-1]+1)
	}
	s.steps.times = append(s.steps.times, ms)
	return n, time.UnixMilli(ms)
}

// Counters are tags of another program that count upwards together, with one timestamp a count.
type Counters struct {
	checker *Checker
	steps   *steps
}

// Counters adds such tags. Each count from first up to the highest that arrives was made.
func (c *Checker) Counters(topics []string, first int) *Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	counters := &Counters{checker: c, steps: &steps{first: first, times: []int64{0}}}
	c.addTags(topics, counters.steps)
	return counters
}

// Reached notes that the counters have come at least this far.
func (c *Counters) Reached(count int) {
	c.checker.mu.Lock()
	defer c.checker.mu.Unlock()
	c.steps.reach(count - c.steps.first)
}

func (s *steps) reach(n int) {
	s.times = append(s.times, make([]int64, max(0, n+1-len(s.times)))...)
}

// step returns the number of the step that made a value. It is negative for a count before the first.
func (t *tag) step(ms int64, value []byte) (int, error) {
	if t.value == nil {
		return t.learn(ms, value)
	}
	n, found := slices.BinarySearch(t.times, ms)
	if !found {
		return 0, errors.New("no value was made at that time")
	}
	if made := t.value(t.index, n); !same(made, value) {
		return 0, fmt.Errorf("a wrong value, or one under a wrong topic: that of this time is %v", made)
	}
	return n, nil
}

func (t *tag) describe(r run) string {
	if t.log != nil {
		return fmt.Sprintf("values %.0f to %.0f, of %d to %d,", t.log.steps[r.from].Value, t.log.steps[r.to-1].Value, t.times[r.from], t.times[r.to-1])
	}
	return fmt.Sprintf("values %d to %d, of %d to %d,", t.first+r.from, t.first+r.to-1, t.times[r.from], t.times[r.to-1])
}

// maxLeap keeps a garbled count from taking all memory.
const maxLeap = 1 << 22

func (t *tag) learn(ms int64, value []byte) (int, error) {
	count, err := strconv.ParseFloat(string(value), 64)
	if err != nil || count > float64(t.first+len(t.times)+maxLeap) || count != float64(int(count)) {
		return 0, errors.New("no such count was made")
	}
	n := int(count) - t.first
	if n < 0 {
		return n, nil
	}
	t.reach(n)
	if t.times[n] != 0 && t.times[n] != ms {
		return 0, fmt.Errorf("that count was seen with the timestamp %d", t.times[n])
	}
	if n >= t.next && t.next > 0 && ms <= t.times[t.next-1] {
		return 0, fmt.Errorf("an earlier count has the timestamp %d", t.times[t.next-1])
	}
	t.times[n] = ms
	return n, nil
}

// same reports whether a JSON value is the one that was made.
func same(made any, text []byte) bool {
	switch made := made.(type) {
	case float64:
		got, err := strconv.ParseFloat(string(text), 64)
		return err == nil && got == made
	case float32:
		got, err := strconv.ParseFloat(string(text), 32)
		return err == nil && float32(got) == made
	case string:
		var got string
		return json.Unmarshal(text, &got) == nil && got == made
	default:
		return fmt.Sprint(made) == string(text)
	}
}

// between returns the steps inside a span. A count that no tag delivered is taken to lie evenly
// between its neighbours; without both of them it is in no span.
func (s *steps) between(within span) run {
	times, from, until := s.times, within.from, within.until
	if s.value == nil {
		times = interpolate(times)
	}
	first, _ := slices.BinarySearch(times, max(from, 1))
	last, found := slices.BinarySearch(times, until)
	if found {
		last++
	}
	return run{first, last}
}

func interpolate(known []int64) []int64 {
	times, last := slices.Clone(known), -1
	for n, ms := range times {
		if ms == 0 {
			continue
		}
		for i := last + 1; last >= 0 && i < n; i++ {
			times[i] = times[last] + (ms-times[last])*int64(i-last)/int64(n-last)
		}
		last = n
	}
	return times[:last+1]
}
