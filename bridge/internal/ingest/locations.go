package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/watched"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// completeUntil returns how far a source is complete whose newest span is claimed.
func (r *record) completeUntil(claimed spool.Span) int64 {
	if claimed.From == r.FromMS {
		return claimed.Until
	}
	return r.FromMS
}

// keepLocations drops the source's other locations, and notes how far they are complete.
func (in *Ingest) keepLocations(c *commit, kept []string) {
	r := &in.record
	if slices.Equal(r.Locations, kept) {
		return
	}
	r.Locations = slices.DeleteFunc(r.Locations, func(location string) bool {
		if slices.Contains(kept, location) {
			return false
		}
		if r.Left == nil {
			r.Left = map[string]int64{}
		}
		r.Left[location], c.recordChanged, in.locationsStored = r.completeUntil(in.span.claimed), true, false
		delete(r.Gained, location)
		return true
	})
}

// formerLocations returns how far any source has made a location complete, if this one is about to gain
// some. A machine keeps its location when it moves to another source, or its source is renamed. It may
// wait for the disk, and so doesn't hold mu.
func (in *Ingest) formerLocations(update *opcua.Update) (map[string]departure, error) {
	in.mu.Lock()
	gains := update.Wants != nil && !slices.Equal(in.record.Locations, in.settings.Locations)
	in.mu.Unlock()
	if !gains {
		return nil, nil
	}
	former := map[string]departure{}
	err := in.spool.EachState(recordPrefix, func(key string, value []byte) error {
		var r record
		err := json.Unmarshal(value, &r)
		source := strings.TrimSuffix(strings.TrimPrefix(key, recordPrefix), "/")
		note := func(location string, ms int64) {
			if ms > former[location].ms {
				former[location] = departure{ms, r.usualLags().Least}
			}
		}
		for _, location := range r.Locations {
			note(location, r.completeUntil(in.spool.Complete(source)))
		}
		for location, ms := range r.Left {
			note(location, ms)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read which locations the sources have had: %w", err)
	}
	return former, nil
}

// gainLocations starts a new span with the locations whose tags are now on the server. One that was
// complete before gets a gap for the time between.
func (in *Ingest) gainLocations(c *commit, update *opcua.Update, former map[string]departure) {
	r, lag := &in.record, in.record.usualLags()
	nowMS := latestOwn(update.Verdict.NowMS, lag.Least)
	waiting, tagsAt := map[string]bool{}, map[string][]*tag{}
	for _, t := range in.wanted {
		tagsAt[t.location] = append(tagsAt[t.location], t)
		waiting[t.location] = waiting[t.location] || !update.Wants(t.key)
	}
	in.keepLocations(c, in.settings.Locations)
	r.Locations = slices.DeleteFunc(slices.Clone(in.settings.Locations), func(location string) bool {
		if slices.Contains(r.Locations, location) {
			return false
		}
		// The update may end the work for an earlier configuration.
		if _, found := in.present[location]; !found && location != in.settings.Site+"."+in.name || waiting[location] {
			return true
		}
		if left, ok := former[location]; ok {
			in.addAbsence(c, location, nil, left, update.Verdict.NowMS, tagsAt[location])
			delete(r.Left, location)
		}
		if r.Gained == nil {
			r.Gained = map[string]int64{}
		}
		r.Gained[location], r.FromMS, r.FromLag = nowMS, nowMS, lag.Least
		c.recordChanged, in.locationsStored = true, false
		return false
	})
}

// storeLocations tells the heartbeats of a change that is durable.
func (in *Ingest) storeLocations(ctx context.Context) error {
	in.mu.Lock()
	if in.locationsStored {
		in.mu.Unlock()
		return nil
	}
	locations := watched.Locations{}
	for _, location := range in.record.Locations {
		locations[location] = in.record.Gained[location]
	}
	in.locationsStored = true
	in.mu.Unlock()
	return locations.Store(ctx, in.spool, in.name)
}
