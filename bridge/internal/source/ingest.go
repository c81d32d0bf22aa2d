package source

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const good = "Good"

// commit is a round on its way into the spool. The stream's goroutine owns it.
type commit struct {
	spool.Commit
	overflow spool.Gap
	crowded  bool      // the source gets no new topics
	homeless spool.Gap // the values that would have needed one
	signal   bool
	result   result
	last     map[spool.TopicID]int // each topic's last entry
}

// Keep stores a round, and only then lets the server forget it.
func (s *Source) Keep(ctx context.Context, round *opcua.Round) error {
	c := s.prepare(round)
	if _, err := s.spool.Append(ctx, c.Commit); err != nil {
		return fmt.Errorf("store a notification: %w", err)
	}
	s.count(c.result)
	if c.signal {
		s.hooks.Wake()
	}
	return nil
}

// Cursor returns the cursor of the last round that was kept.
func (s *Source) Cursor() []byte { return s.spool.Cursor(s.name) }

// Each visits the state that rounds have kept.
func (s *Source) Each(prefix string, visit func(key string, value []byte) error) error {
	own := statePrefix(s.name)
	return s.spool.EachState(own+prefix, func(key string, value []byte) error {
		return visit(strings.TrimPrefix(key, own), value)
	})
}

func (s *Source) prepare(round *opcua.Round) *commit {
	c := &s.commit
	clear(c.Entries)
	*c = commit{Commit: spool.Commit{Entries: c.Entries[:0], Unreadable: round.Unreadable}}
	if round.Cursor != nil {
		c.Cursor = spool.Cursor{Name: s.name, Data: round.Cursor}
	}
	if len(round.State) > 0 {
		c.State = make(map[string][]byte, len(round.State))
		for key, value := range round.State {
			c.State[statePrefix(s.name)+key] = value
		}
	}
	for _, loss := range round.Losses {
		gap := spool.Gap{Location: s.location, Source: s.name, Cause: loss.Cause, From: loss.FromMS, Until: loss.UntilMS, Values: -1}
		for _, item := range loss.Items {
			gap.Tags = append(gap.Tags, tags.Name(item.Key))
		}
		c.Gaps = append(c.Gaps, gap)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.crowded = s.crowded()
	for i := range round.Samples {
		s.addSample(c, &round.Samples[i])
	}
	for i := range round.Events {
		s.addEvent(c, &round.Events[i])
	}
	if c.overflow.Tags != nil {
		c.Gaps = append(c.Gaps, c.overflow)
	}
	if c.homeless.Tags != nil {
		c.Gaps = append(c.Gaps, c.homeless)
	}
	return c
}

// addSample adds a value, and its quality if that has changed. A status belongs to the whole tag; NaN
// and its like belong to the leaf.
func (s *Source) addSample(c *commit, sample *opcua.Sample) {
	if sample.Item.Signal {
		c.signal = true
		return
	}
	t, v := s.tagOf(sample.Item), sample.Value
	ms := s.timeOf(sample)
	series, status := &t.series, good
	if v.Field != nil {
		series = s.leafOf(t, v.Field, c.crowded)
	}
	if c.crowded && !series.known {
		s.noteHomeless(c, t, ms)
		return
	}
	series.known = true
	if v.Status != 0 {
		status = v.Status.String()
		if v.Status.Overflow() {
			s.noteOverflow(c, t, series, ms)
		}
	}
	quality, changed := qualityOf(v, status), false
	if series != &t.series {
		changed = s.addQuality(c, &t.series, status, ms, sample.PublishMS)
		if quality == status {
			quality = good
		}
	}
	changed = s.addQuality(c, series, quality, ms, sample.PublishMS) || changed
	if v.Status.Bad() || v.Kind > opcua.Text {
		return
	}
	if deadband := sample.Item.Deadband; deadband > 0 && v.Kind == opcua.Number {
		if !changed && math.Abs(v.Number-series.number) <= deadband {
			return
		}
		series.number = v.Number
	}
	if series.topic == 0 {
		s.register(t, series, v)
	}
	s.add(c, series.topic, ms, dataOf(v, status), false)
}

// timeOf never looks at our own clock, so that every copy of a value has the same timestamp.
func (s *Source) timeOf(sample *opcua.Sample) int64 {
	switch v := sample.Value; {
	case v.SourceMS != 0 && !s.config.ServerTime:
		return v.SourceMS
	case v.ServerMS != 0:
		return v.ServerMS
	}
	return sample.PublishMS
}

func qualityOf(v *opcua.Value, status string) string {
	switch {
	case v.Kind <= opcua.Text || v.Status.Bad():
		return status
	case v.Kind == opcua.Undecodable:
		return "BadDecodingError"
	}
	return v.Kind.String()
}

// addQuality adds a quality if it is a change, and reports whether it was.
func (s *Source) addQuality(c *commit, series *series, quality string, ms, publishMS int64) bool {
	if quality == series.quality {
		return false
	}
	if ms < series.qualityMS { // a value that comes back unchanged has its old timestamp
		ms = publishMS
	}
	series.quality, series.qualityMS = quality, ms
	topic := s.spool.Register(s.topic(qualityKey(series), spool.KindQuality))
	s.add(c, topic, ms, []byte(`"`+quality+`"`), false)
	return true
}

func dataOf(v *opcua.Value, status string) []byte {
	if status == good && v.Raw == nil && !v.Opaque {
		return v.JSON
	}
	data := slices.Clone(v.JSON)
	if status != good {
		data = entry.AppendExtra(data, entry.Status, []byte(status))
	}
	if v.Raw != nil {
		data = entry.AppendExtra(data, entry.OriginalBytes, v.Raw)
	}
	if v.Opaque {
		data = entry.AppendExtra(data, entry.Opaque, []byte("true"))
	}
	return data
}

// noteOverflow widens the round's one overflow gap. The server gives no count and no time, but
// what it dropped lies between the tag's last value and this one.
func (s *Source) noteOverflow(c *commit, t *tag, series *series, ms int64) {
	from, _, ok := s.latest(series.key)
	if !ok {
		from = ms - s.config.Hold.Milliseconds()
	}
	gap := &c.overflow
	if gap.Tags == nil {
		*gap = spool.Gap{Location: s.location, Source: s.name, Cause: opcua.ServerOverflow, From: ms, Until: ms, Values: -1}
	}
	gap.From, gap.Until = min(gap.From, from, ms), max(gap.Until, from, ms)
	gap.Tags = append(gap.Tags, tags.Name(t.key))
}

// count notes a commit in the status, and says in the log when the server's clock starts to jump.
func (s *Source) count(result result) {
	s.values.Add(result.Stored)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Repeats += int64(result.Repeats)
	s.status.Shifted += int64(result.Shifted)
	s.status.JumpedBack += int64(result.JumpedBack)
	if result.Stored > 0 {
		s.status.LastValueMS = time.Now().UnixMilli()
	}
	if result.JumpedBack > 0 {
		if time.Since(s.jumped) > time.Hour {
			s.log.Warn().Int("values", result.JumpedBack).Msg("the server's clock jumped back: values keep their timestamps")
		}
		s.jumped = time.Now()
	}
}
