package uns

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// keepProbing notices what the client retries in silence, and keeps Progress up to date.
func (s *membership) keepProbing(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.placed:
		case <-time.After(probeInterval):
		}
		if err := s.probe(ctx); errors.Is(err, errMoved) {
			s.end(err)
		} else if ctx.Err() == nil {
			// An outage doesn't end the membership: handlers go on with what is fetched.
			s.setProblem(err)
			s.report(s.assignment())
		}
	}
}

func (s *membership) probe(ctx context.Context) error {
	topic, err := s.link.Describe(ctx, s.link.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && topic.ID != s.topicID {
		return errMoved
	}
	if err != nil {
		return err
	}
	listed, err := s.link.Starts(ctx)
	if err != nil {
		return err
	}
	starts := map[int32]int64{}
	for partition, start := range listed {
		starts[partition] = start.Offset
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starts = starts
	return nil
}

// fail notes why a membership ended.
func (m *member) fail(err error) {
	m.mu.Lock()
	m.starts = nil
	m.mu.Unlock()
	if !errors.Is(err, errMoved) {
		m.setProblem(err)
	}
	m.report(nil)
}

// setProblem logs a fault of the broker when it starts and when it ends.
func (m *member) setProblem(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.problem
	if m.problem = ""; err != nil {
		m.problem = m.explain(err).Error()
	}
	switch {
	case was == "" && err != nil:
		m.Log.Warn().Str("group", m.Group).Str("error", m.problem).Msg("can't read the UNS")
	case was != "" && err == nil:
		m.Log.Info().Str("group", m.Group).Msg("reading the UNS again")
	}
}

// report calls Progress. work is nil while the member has no partitions.
func (m *member) report(work *assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := work.progress()
	if p.Starts = m.starts; m.problem != "" {
		p.Problem = m.problem
	}
	if m.Progress != nil {
		m.Progress(p)
	}
}

// progress describes the assignment, which may be nil.
func (a *assignment) progress() Progress {
	if a == nil {
		return Progress{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	p := Progress{Ready: a.committed != nil, Pending: a.pending}
	reached := int64(math.MaxInt64)
	for _, mark := range a.marks {
		p.Lag += max(mark.end-mark.place().offset, 0)
		reached = min(reached, mark.place().MS)
	}
	if len(a.marks) > 0 && reached > 0 {
		p.Reached = time.UnixMilli(reached)
	}
	if a.commitError != nil {
		p.Problem = a.member.explain(a.commitError).Error()
	}
	for _, err := range a.failing {
		p.Problem = err.Error()
		break
	}
	return p
}
