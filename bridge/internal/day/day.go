// Package day remembers a bridge's last day for its status page: rates, backlog and outages.
//
// It learns all from statuses, and nothing but the page depends on it. It is bounded by counts, not by
// the clock, which may jump. An outage is stored when it starts and ends. Points are stored every few
// minutes while values move, and at a stop, so an idle bridge writes nothing.
package day

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
)

const (
	lookEvery = 2 * time.Second
	// writeTime is how long a write may wait for the disk. What it had is then tried again.
	writeTime = time.Second
	dayMS     = 24 * 3600_000
)

// The keys of the spool's state. They and their JSON are part of the data folder's format.
const (
	prefix       = "day/"
	stoppedKey   = prefix + "stopped" // when; 0 while the bridge runs
	minutePrefix = prefix + "minute/" // then its number, modulo maxMinutes
	outagePrefix = prefix + "outage/" // then its number
)

// Log is safe for concurrent use.
type Log struct {
	spool *spool.Spool

	mu      sync.Mutex
	points  points
	outages outages
	unsaved map[string][]byte
}

// Open reads what earlier runs left. It skips a record that can't be decoded.
func Open(sp *spool.Spool, nowMS int64) (*Log, error) {
	l := &Log{spool: sp, unsaved: map[string][]byte{}}
	l.outages.save = l.save
	var stoppedMS *int64
	err := sp.EachState(prefix, func(key string, value []byte) error {
		var m minute
		var o outage
		switch {
		case key == stoppedKey:
			_ = json.Unmarshal(value, &stoppedMS)
		case strings.HasPrefix(key, minutePrefix) && json.Unmarshal(value, &m) == nil:
			l.points.minutes = append(l.points.minutes, m)
		case strings.HasPrefix(key, outagePrefix) && json.Unmarshal(value, &o) == nil:
			l.outages.all = append(l.outages.all, o)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the last day's outages: %w", err)
	}
	slices.SortFunc(l.points.minutes, func(a, b minute) int { return cmp.Compare(a.Number, b.Number) })
	if stoppedMS != nil {
		l.outages.addRestart(*stoppedMS, nowMS)
	}
	l.save(stoppedKey, 0)
	return l, nil
}

// save needs mu. A nil value deletes.
func (l *Log) save(key string, value any) {
	l.unsaved[key] = nil
	if value != nil {
		l.unsaved[key], _ = json.Marshal(value) // its numbers are finite
	}
}

// Run looks at the bridge until ctx ends, and then stores the rest.
func (l *Log) Run(ctx context.Context, look func() status.Status) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		l.note(look())
		l.write()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	last := look()
	l.note(last)
	l.mu.Lock()
	l.points.endMinute(last)
	l.points.flush(l.save)
	l.save(stoppedKey, last.NowMS)
	l.mu.Unlock()
	l.write()
}

func (l *Log) note(s status.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outages.note(s)
	if l.points.note(s); l.points.due() {
		l.points.flush(l.save)
	}
}

// write is called by the goroutine that notes, so nothing is added to unsaved meanwhile. It reports no
// error, since the spool reports its own.
func (l *Log) write() {
	if len(l.unsaved) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTime)
	defer cancel()
	if _, err := l.spool.Append(ctx, spool.Commit{State: maps.Clone(l.unsaved)}); err == nil {
		l.unsaved = map[string][]byte{}
	}
}

// Describe adds the outages to a status, and dates what is down from before the restart, if it was down then.
func (l *Log) Describe(s *status.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outages.describe(s)
}

// Day returns the points of the day before a time.
func (l *Log) Day(nowMS int64) status.Day {
	l.mu.Lock()
	defer l.mu.Unlock()
	return status.Day{NowMS: nowMS, Points: l.points.between(nowMS-dayMS, nowMS)}
}
