package ingest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/backfill"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// removalDelay is how long before its quality Removed a tag's last values may have been given up.
const removalDelay = 5 * time.Second

// Leave forgets the connection of a source that has left the configuration, with the further keys. What
// it would need on its return stays: the times that its topics have used, and how far it was complete.
func (in *Ingest) Leave(ctx context.Context, keys ...string) error {
	c := &commit{Commit: spool.Commit{Cursor: spool.Cursor{Name: in.name}}}
	for _, prefix := range []string{serverPrefix + in.name + "/", backfill.Prefix(in.name)} {
		err := in.spool.EachState(prefix, func(key string, _ []byte) error {
			keys = append(keys, key)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, key := range keys {
		c.set(key, nil)
	}
	return in.store(ctx, c, func() error {
		in.keepLocations(c, nil)
		in.endSpan(c)
		in.loaded.Store(false)
		return in.saveRecord(c)
	})
}

// store commits what add puts into c, outside an update.
func (in *Ingest) store(ctx context.Context, c *commit, add func() error) error {
	if err := in.load(ctx); err != nil {
		return err
	}
	in.mu.Lock()
	err := add()
	in.mu.Unlock()
	if err == nil && !c.empty() {
		_, err = in.spool.Append(ctx, c.Commit)
	}
	return err
}

// noteLeft remembers when tags left the server, for those that are back before they are called removed.
func (in *Ingest) noteLeft(c *commit, keys []string, serverMS int64) {
	r := &in.record
	for _, key := range keys {
		if r.Unlisted == nil {
			r.Unlisted = map[string]int64{}
		}
		r.Unlisted[key], c.recordChanged = cmp.Or(r.Unlisted[key], serverMS-r.usualLags().Most), true
	}
}

// addRemoved gives the quality Removed to the source's topics that belong to no wanted tag.
func (in *Ingest) addRemoved(c *commit, wants func(key string) bool, serverMS int64) {
	type name struct{ location, name string }
	wanted, events, known := map[name]*tag{}, map[string]*tag{}, slices.Clone(in.record.Events)
	for key, leftMS := range in.record.Unlisted {
		switch t := in.tags[key]; {
		case t != nil && wants(key):
			in.addReturn(c, t, leftMS, serverMS)
		case t != nil && t.listed: // a later plan brings it back
			continue
		}
		delete(in.record.Unlisted, key)
		c.recordChanged = true
	}
	for key, t := range in.tags {
		switch {
		case isEvents(key) && wants(key):
			events[t.location+"/"+t.name] = t
		case isEvents(key) && !t.listed:
			known = append(known, t.location+"/"+t.name)
		case !isEvents(key) && (t.listed || wants(key)):
			wanted[name{t.location, t.name}] = t
		}
	}
	// A leaf's name starts with its tag's, and so may another tag's, which has another node.
	belongs := func(topic spool.Topic, latest spool.Latest) bool {
		own := topic.Name
		for _, suffix := range kindSuffixes {
			own = strings.TrimSuffix(own, suffix)
		}
		if wanted[name{topic.Location, topic.Name}] != nil {
			return true
		}
		for rest := own; rest != ""; rest = rest[:max(strings.LastIndexByte(rest, '.'), 0)] {
			switch t := wanted[name{topic.Location, rest}]; {
			case t == nil:
			case rest == own:
				return true
			case t.node.String() == topic.Node && t.leftBehind(own, latest):
				in.dropLeaf(t, own)
				return false
			case t.stored == 0 || t.node.String() == topic.Node:
				return true
			}
		}
		return false
	}
	marked, locations := map[name]bool{}, map[string]bool{}
	for _, location := range in.settings.Locations {
		locations[location] = true
	}
	in.spool.EachLatest(func(topic spool.Topic, latest spool.Latest) bool {
		if topic.Source != in.name || !locations[topic.Location] {
			return true
		}
		if topic.Kind == spool.KindEvent { // a data folder may be older than the record's list
			known = append(known, topic.Location+"/"+topic.Name)
		}
		if topic.Kind != spool.KindValue || belongs(topic, latest) {
			return true
		}
		quality, _ := in.spool.Latest(topic.Location, uns.ContractQuality, topic.Name)
		if text, _ := entry.Split(quality.Data, nil); string(text) != `"`+removed+`"` {
			marked[name{topic.Location, topic.Name}] = true
		}
		return true
	})
	in.noteEvents(c, known, events, serverMS)
	for key, t := range in.tags {
		if !t.listed && !wants(key) {
			in.unload(t)
			delete(in.tags, key)
		}
	}
	for topic := range marked {
		track := in.qualityTrack(topic.location, topic.name)
		in.addEntry(c, track, serverMS-in.record.usualLags().Most, []byte(`"`+removed+`"`))
		in.unloadTrack(track)
	}
}

// unload keeps no more of a tag than the times that its topics have used.
func (in *Ingest) unload(t *tag) {
	for _, s := range append(t.allLeaves(), &t.series) {
		in.unloadSeries(s)
	}
}

func (in *Ingest) unloadSeries(s *series) {
	if s.qualities != nil {
		in.unloadTrack(s.qualities)
	}
	for ; s != nil; s = s.other {
		in.unloadTrack(&s.track)
	}
}

func (in *Ingest) unloadTrack(t *track) {
	if t.stored != 0 {
		in.times[in.timesKey(in.spool.Topic(t.stored))] = t.encode()
	}
}

// noteEvents remembers when events were removed, which have no quality to say so, and announces their return.
func (in *Ingest) noteEvents(c *commit, known []string, watched map[string]*tag, serverMS int64) {
	r := &in.record
	for _, key := range known {
		location, _, _ := strings.Cut(key, "/")
		if _, gone := r.RemovedEvents[key]; !gone && watched[key] == nil && slices.Contains(in.settings.Locations, location) {
			if r.RemovedEvents == nil {
				r.RemovedEvents = map[string]int64{}
			}
			r.RemovedEvents[key], c.recordChanged = serverMS-r.usualLags().Most, true
		}
	}
	for key, t := range watched {
		if removedMS, gone := r.RemovedEvents[key]; gone {
			in.addReturn(c, t, removedMS, serverMS)
			delete(r.RemovedEvents, key)
			c.recordChanged = true
		}
	}
	if keys := slices.Sorted(maps.Keys(watched)); !slices.Equal(keys, r.Events) {
		r.Events, c.recordChanged = keys, true
	}
}

// wasWatched reports whether a tag has ever had a value, or is a source of events that was removed.
func (in *Ingest) wasWatched(t *tag) bool {
	if t.stored != 0 || !isEvents(t.key) {
		return t.stored != 0
	}
	_, removed := in.record.RemovedEvents[t.location+"/"+t.name]
	return removed
}

// addReturn announces the time in which a tag was removed.
func (in *Ingest) addReturn(c *commit, t *tag, removedMS, serverMS int64) {
	left := departure{removedMS - removalDelay.Milliseconds(), in.record.usualLags().Least}
	in.addAbsence(c, t.location, []string{t.name}, left, serverMS, []*tag{t})
}

// A departure is when tags ceased to be watched, in the values' own time, and the least lag of that time.
type departure struct{ ms, lag int64 }

// addAbsence announces the time since a departure, by the usual clocks and by those of the concerned.
func (in *Ingest) addAbsence(c *commit, location string, names []string, left departure, serverMS int64, concerned []*tag) {
	for _, t := range concerned { // the departure may have been timed by its clock
		if t.lag != 0 {
			left.lag = min(left.lag, t.lag)
		}
	}
	length, until := max(latestOwn(serverMS, left.lag)-left.ms, 0), latestOwn(serverMS, in.record.usualLags().Least)
	spans := in.ownSpans(opcua.Gap{FromMS: serverMS - length, UntilMS: serverMS, LengthMS: length}, concerned)
	for _, s := range join(append(spans, spool.Span{From: min(left.ms, until), Until: max(left.ms, until)})) {
		c.Gaps = append(c.Gaps, spool.Gap{
			Location: location, Source: in.name, Cause: opcua.SubscriptionLost, From: s.From, Until: s.Until, Values: -1, Tags: names,
		})
	}
}
