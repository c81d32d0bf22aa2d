package promise

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/uns"
)

// A Change is one value of a tag whose clocks may repeat, stand still or go back.
type Change struct {
	Value    float64 // that of no other change, of any tag
	SourceMS int64
	// The server's timestamp lies between these, its clock at the change and at the last sampling.
	ServerFromMS, ServerUntilMS int64

	Frozen    bool // its source timestamp has stood for over 10 s, so the server's may time it
	Again     bool // the clock has been set back, and shows its time for the second time
	Optional  bool // it fell between two samples, or before the first subscription: it needn't arrive
	Resampled bool // it was also a new subscription's first value, which may get a key of its own
}

// A changeLog is what a tag of Sampled has beyond its steps, which are the changes that must arrive.
type changeLog struct {
	changes map[float64]*change
	steps   []*change
	arrived []int            // steps, sorted
	keys    map[int64]string // each timestamp's payload and fixed headers
}

type change struct {
	Change
	step   int   // -1 if it is optional
	twins  int64 // how many changes just before it have its source timestamp
	sentMS int64 // the timestamp with which it first arrived, or 0
}

// Sampled adds a tag with all its changes, in order, by a server's own log of what it sampled.
func (c *Checker) Sampled(topic string, changes []Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	log, s := &changeLog{changes: map[float64]*change{}, keys: map[int64]string{}}, &steps{}
	for i, given := range changes {
		made := &change{Change: given, step: -1}
		if i > 0 && changes[i-1].SourceMS == given.SourceMS {
			made.twins = log.changes[changes[i-1].Value].twins + 1
		}
		log.changes[made.Value] = made
		if !made.Optional {
			made.step = len(log.steps)
			log.steps, s.times = append(log.steps, made), append(s.times, made.SourceMS)
		}
	}
	c.addTags([]string{topic}, s)
	c.tags[topic].log = log
}

// identify returns the step that made a value, and whether its key is new.
func (l *changeLog) identify(m uns.Message, ms int64, value []byte) (step int, fresh bool, err error) {
	number, err := strconv.ParseFloat(string(value), 64)
	made := l.changes[number]
	if err != nil || made == nil {
		return -1, false, errors.New("a value under a wrong topic: this tag never had it")
	}
	content := contentOf(m)
	before, seen := l.keys[ms]
	original, _ := strconv.ParseInt(string(m.Header("_original_timestamp_ms")), 10, 64)
	switch own := cmp.Or(original, ms); {
	case seen && before != content:
		err = fmt.Errorf("two contents: it was %s before, and is %s", before, content)
	case own != made.SourceMS && !made.timedByServer(own):
		err = fmt.Errorf("that value was made at %d", made.SourceMS)
	case !seen && made.sentMS != 0 && !made.Resampled:
		err = fmt.Errorf("a copy with another timestamp: it had %d before", made.sentMS)
	}
	if i, known := slices.BinarySearch(l.arrived, made.step); !known && made.step >= 0 {
		l.arrived = slices.Insert(l.arrived, i, made.step)
	}
	l.keys[ms], made.sentMS = cmp.Or(before, content), cmp.Or(made.sentMS, ms)
	return made.step, !seen, err
}

func (c *change) timedByServer(ms int64) bool {
	return c.Frozen && c.ServerFromMS <= ms && ms <= c.ServerUntilMS
}

// contentOf is all of a message that UMH's historian stores.
func contentOf(m uns.Message) string {
	var headers []string
	for _, h := range m.Headers {
		if !strings.HasPrefix(h.Key, "_") {
			headers = append(headers, h.Key+"="+string(h.Value))
		}
	}
	slices.Sort(headers)
	return fmt.Sprint(string(m.Payload), headers)
}

// wouldHave returns the timestamps that the absent value of a step could have been given.
func (l *changeLog) wouldHave(step int) []span {
	lost := l.steps[step]
	var spans []span
	before, since := l.neighbour(step, -1)
	if before == nil || before.SourceMS != lost.SourceMS {
		spans = append(spans, span{lost.SourceMS, lost.SourceMS + lost.twins})
	}
	if before != nil && lost.SourceMS <= before.sentMS+since { // shifted
		spans = append(spans, span{before.sentMS + 1, before.sentMS + since})
	}
	if lost.Frozen {
		spans = append(spans, span{lost.ServerFromMS, lost.ServerUntilMS})
	}
	return spans
}

// surelyIn reports whether the absent value of a step would have had a timestamp within a span.
func (l *changeLog) surelyIn(step int, s span) bool {
	before, _ := l.neighbour(step, -1)
	after, _ := l.neighbour(step, +1)
	if before != nil && after != nil && s.has(before.sentMS) && s.has(after.sentMS) {
		return true
	}
	// A span from the first time round says nothing of the second.
	return !l.steps[step].Again && !slices.ContainsFunc(l.wouldHave(step), func(would span) bool { return !s.has(would.from) || !s.has(would.until) })
}

// neighbour returns the nearest value that has arrived before or after an absent step, or nil, and
// how many steps away it is.
func (l *changeLog) neighbour(step, direction int) (arrived *change, distance int64) {
	i, _ := slices.BinarySearch(l.arrived, step)
	switch {
	case direction > 0 && i < len(l.arrived):
		return l.steps[l.arrived[i]], int64(l.arrived[i] - step)
	case direction < 0 && i > 0:
		return l.steps[l.arrived[i-1]], int64(step - l.arrived[i-1])
	}
	return nil, int64(step) + 1
}
