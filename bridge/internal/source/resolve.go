package source

import (
	"context"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
)

const (
	// rebrowse is how often a healthy source's tags are looked up again, to find a folder's new variables.
	rebrowse = 10 * time.Minute
	// restFactor is how many times longer than a look-up took the server is left alone after it.
	restFactor = 20
	// downloadWait lets the changes of one download come together.
	downloadWait = 50 * time.Millisecond
	// shownProblems bounds the tags' problems in the log and the status.
	shownProblems = 20
)

func (s *Source) markStale() {
	select {
	case s.stale <- struct{}{}:
	default:
	}
}

func (s *Source) clearStale() {
	select {
	case <-s.stale:
	default:
	}
}

// keepResolving tells the stream what to watch, and again whenever that may have changed. It
// returns when the connection has ended.
func (s *Source) keepResolving(ctx context.Context, client *opcua.Client, stream *opcua.Stream, memory *tags.Memory) error {
	select {
	case <-s.stale:
	case <-ctx.Done():
		return ctx.Err()
	}
	pauses := backoff.Backoff{Min: time.Second, Max: 30 * time.Second}
	for {
		began := time.Now()
		err := s.resolve(ctx, client, stream, memory)
		if err == nil {
			err = s.rest(ctx, &pauses, min(restFactor*time.Since(began), rebrowse))
		}
		if err == nil {
			err = client.Refresh(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// rest returns when the tags are due for another look: soon while some have problems, and at once
// when they are stale.
func (s *Source) rest(ctx context.Context, pauses *backoff.Backoff, atLeast time.Duration) error {
	for began := time.Now(); time.Since(began) < rebrowse; {
		select {
		case <-time.After(max(pauses.Next(), atLeast)):
			if s.hasTagProblems() {
				return nil
			}
		case <-s.stale:
			pauses.Reset()
			time.Sleep(downloadWait)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Source) hasTagProblems() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.problems)+len(s.report.Refused) > 0
}

func (s *Source) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.Connected
}

func (s *Source) resolve(ctx context.Context, client *opcua.Client, stream *opcua.Stream, memory *tags.Memory) error {
	s.clearStale()
	cfg := s.configuration()
	result, err := tags.Resolve(ctx, client, cfg)
	if err != nil {
		return err
	}
	memory.Update(&result, time.Now())
	present := make(map[string]bool, len(cfg.Machines))
	for _, m := range cfg.Machines {
		present[s.site+"."+m.Location] = !memory.Missing[m.Location]
	}
	if err := s.ingest.Want(ctx, memory.Items, memory.Held, present); err != nil {
		return err
	}
	s.noteProblems(memory.Held, result.Problems)
	if s.connected() {
		s.Announce(ctx, true) // for the locations that have come or gone
	}
	stream.Want(memory.Wanted())
	return nil
}

// noteProblems keeps the tags' problems for the status, and logs them when they start and end.
func (s *Source) noteProblems(held map[string]string, problems []tags.Problem) {
	s.mu.Lock()
	before := s.problems
	s.held, s.problems = held, problems
	s.mu.Unlock()
	if slices.Equal(before, problems) {
		return
	}
	for _, problem := range problems[:min(len(problems), shownProblems)] {
		s.log.Warn().Msg(problem.String())
	}
	switch {
	case len(problems) > shownProblems:
		s.log.Warn().Msgf("%d more tags have problems: list them with `uabridge check`", len(problems)-shownProblems)
	case len(problems) == 0:
		s.log.Info().Msg("the server has all the tags again")
	}
}

func (s *Source) logRefusals(report opcua.Report) {
	s.mu.Lock()
	lines := refusals(report, s.held)
	s.mu.Unlock()
	for _, line := range lines {
		s.log.Warn().Msg(line)
	}
}
