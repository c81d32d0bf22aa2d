package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// maxStretches is about how many stretches of one tag are in memory.
	maxStretches = 10_000
	// maxFailedCalls is how many tags in a row may fail before the fault counts as the whole server's.
	maxFailedCalls = 3
)

// A pass goes once through the stored work, a tag at a time.
type pass struct {
	*Work
	client *opcua.Client
	shape  Shape
	items  map[string]*opcua.Item
	markMS int64 // from before the gaps were read, so that they are all there up to it
	gaps   []gap
	last   bool // what fails now is given up
	out    output

	failure     error // the first
	failedAt    string
	failedCalls int  // in a row
	dropped     int  // tags
	recovering  bool // the tag that failed in the pass before has given values
}

func (w *Work) newPass(client *opcua.Client, shape Shape) *pass {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dueMS = 0
	w.clearWake()
	p := &pass{Work: w, client: client, shape: shape, items: w.items, markMS: w.markMS, last: w.failures+1 >= w.patience.tries}
	if w.failures >= w.patience.tries { // the last try ended the connection, so the server isn't asked again
		p.failure, p.failedAt, p.failedCalls = w.lastFailure, w.lastFailedAt, maxFailedCalls
	}
	return p
}

// decided reports whether the pass has all gaps up to a time. If not, a later pass will.
func (p *pass) decided(atMS int64) bool {
	p.mu.Lock()
	passed := p.passed(p.markMS, atMS)
	p.mu.Unlock()
	if !passed {
		p.await(atMS)
	}
	return passed
}

// run returns the spool's error. The server's is in failure.
func (p *pass) run(ctx context.Context) (err error) {
	if _, err = p.spool.Append(ctx, spool.Commit{}); err != nil { // waits for a commit that was given up on while under way
		return err
	}
	if p.gaps, err = p.loadGaps(); err != nil {
		return err
	}
	p.out.stored = time.Now()
	t := &tagWork{}
	err = p.spool.EachState(p.prefix+stretchPrefix, func(record string, value []byte) error {
		key, _, _ := strings.Cut(strings.TrimPrefix(record, p.prefix+stretchPrefix), "\x00")
		atMS, stretches := decode(value)
		if !p.decided(atMS) {
			return ctx.Err()
		}
		if key != t.key || len(t.stretches) > maxStretches {
			if err := p.fill(ctx, t); err != nil {
				return err
			}
			t = &tagWork{key: key, atMS: atMS}
		}
		t.records, t.stretches = append(t.records, record), append(t.stretches, stretches...)
		return nil
	})
	if err == nil {
		err = p.fill(ctx, t)
	}
	if err == nil {
		err = p.flush(ctx)
	}
	if err == nil {
		err = p.report(ctx)
	}
	if err == nil {
		err = p.measure()
	}
	return err
}

// fill reads one tag's history, and deletes its work unless that is to be tried again.
func (p *pass) fill(ctx context.Context, t *tagWork) error {
	var spans []spool.Span
	item := p.items[t.key]
	if item != nil {
		spans = t.prepare(p.gaps)
	}
	for _, span := range spans {
		failure := p.failure
		if p.failedCalls < maxFailedCalls {
			var err error
			if failure, err = p.read(ctx, item, t, span); err != nil {
				return err
			}
		}
		if failure == nil {
			continue
		}
		if p.failure == nil {
			p.failure, p.failedAt = failure, t.key
		}
		if !p.last {
			return ctx.Err()
		}
		p.dropped++
		break
	}
	for _, record := range t.records {
		p.out.set(record, nil)
	}
	return p.flushIfFull(ctx)
}

// read returns the server's failure, or the spool's error.
func (p *pass) read(ctx context.Context, item *opcua.Item, t *tagWork, span spool.Span) (failure, err error) {
	if item.Skip.Bad() {
		return fmt.Errorf("its node is held back with %s", item.Skip), nil
	}
	history := p.client.History(item, span.From, span.Until)
	defer history.Close(ctx)
	for ctx.Err() == nil {
		p.setState(status.BackfillReading)
		began := time.Now()
		values, failure := p.ask(ctx, history)
		if errors.Is(failure, io.EOF) {
			return nil, nil
		}
		if _, refused := errors.AsType[*opcua.NodeError](failure); failure == nil || refused {
			p.failedCalls = 0
		} else {
			p.failedCalls++
		}
		if failure != nil {
			return failure, nil
		}
		rested := time.Now().Add(time.Since(began)) // the server gets as much time for its other work
		if err := p.take(t, p.shape(item, values), min(history.NextMS(), span.Until+1)); err != nil {
			return nil, err
		}
		if err := p.flushIfFull(ctx); err != nil {
			return nil, err
		}
		sleep(ctx, time.Until(rested))
	}
	return nil, ctx.Err()
}

func (p *pass) ask(ctx context.Context, history *opcua.History) ([]opcua.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.patience.answer, fmt.Errorf("the server didn't answer within %s", p.patience.answer))
	defer cancel()
	return history.Next(ctx)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
