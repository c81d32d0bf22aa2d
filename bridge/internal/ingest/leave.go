package ingest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/backfill"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// removalDelay is how long before its quality Removed a tag's last values may have been given up.
const removalDelay = 5 * time.Second

// noteLocations reports whether the source has gained a location. One that it had before gets a gap for
// the time between.
func (in *Ingest) noteLocations(c *commit, nowMS int64) (gained bool) {
	r := &in.record
	if slices.Equal(r.Locations, in.settings.Locations) {
		return false
	}
	for _, location := range in.settings.Locations {
		gained = gained || !slices.Contains(r.Locations, location)
		if leftMS, back := r.Left[location]; back {
			c.Gaps = append(c.Gaps, spool.Gap{Location: location, Source: in.name, Cause: opcua.SubscriptionLost, From: leftMS, Until: nowMS, Values: -1})
			delete(r.Left, location)
		}
	}
	in.keepLocations(c, in.settings.Locations)
	return gained
}

// keepLocations notes how far the source's other locations are complete.
func (in *Ingest) keepLocations(c *commit, kept []string) {
	r := &in.record
	for _, location := range r.Locations {
		if slices.Contains(kept, location) {
			continue
		}
		if r.Left == nil {
			r.Left = map[string]int64{}
		}
		r.Left[location] = r.FromMS
		if in.span.claimed.From == r.FromMS {
			r.Left[location] = in.span.claimed.Until
		}
	}
	r.Locations, c.recordChanged = kept, true
}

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

// addRemoved gives the quality Removed to the source's topics that belong to no wanted tag.
func (in *Ingest) addRemoved(c *commit, wants func(key string) bool, nowMS int64) {
	type name struct{ location, name string }
	wanted := map[name]*tag{}
	for key, t := range in.tags {
		if t.listed || wants(key) {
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
	if lag := in.record.Lags; lag != nil {
		nowMS -= lag.Most
	}
	marked, locations := map[name]bool{}, map[string]bool{}
	for _, location := range in.settings.Locations {
		locations[location] = true
	}
	in.spool.EachLatest(func(topic spool.Topic, latest spool.Latest) bool {
		if topic.Source != in.name || topic.Kind != spool.KindValue || !locations[topic.Location] || belongs(topic, latest) {
			return true
		}
		quality, _ := in.spool.Latest(topic.Location, uns.ContractQuality, topic.Name)
		if text, _ := entry.Split(quality.Data, nil); string(text) != `"`+removed+`"` {
			marked[name{topic.Location, topic.Name}] = true
		}
		return true
	})
	for key, t := range in.tags {
		if !t.listed && !wants(key) {
			in.unload(t)
			delete(in.tags, key)
		}
	}
	for topic := range marked {
		track := in.qualityTrack(topic.location, topic.name)
		in.addEntry(c, track, nowMS, []byte(`"`+removed+`"`))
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

// addReturn announces the time in which a tag was removed.
func (in *Ingest) addReturn(c *commit, t *tag, removedMS, publishMS int64) {
	if lag := in.record.Lags; lag != nil {
		publishMS = latestOwn(publishMS, lag.Least)
	}
	c.Gaps = append(c.Gaps, spool.Gap{
		Location: t.location, Source: in.name, Cause: opcua.SubscriptionLost,
		From: removedMS - removalDelay.Milliseconds(), Until: publishMS, Values: -1, Tags: []string{tags.Name(t.key)},
	})
}
