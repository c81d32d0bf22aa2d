package bridge

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/source"
	"github.com/uabridge/uabridge/spool"
)

// locationKey is the spool's state that holds the bridge's location at its last start or reload.
const locationKey = "location"

// maxMoveBytes ends a commit of moved values.
const maxMoveBytes = 1 << 20

// relocate tells the UNS of the locations that cfg's sources have left, and gives a changed location the
// current values: a subscription that is resumed doesn't bring them again. It can be interrupted
// and run again. No source may be running under a location that it changes.
func relocate(ctx context.Context, sp *spool.Spool, cfg *config.Config) error {
	stored, err := sp.State(locationKey)
	if err != nil {
		return fmt.Errorf("read the last location: %w", err)
	}
	before := string(stored)
	if stored == nil {
		before = cmp.Or(releasedLocation(sp), cfg.Location)
	}
	// Under another location, only the same servers count. A copied folder's belong to the first box.
	sources, current := map[string]bool{}, map[string]bool{}
	for _, c := range cfg.Sources {
		unmoved, err := source.Unmoved(sp, c)
		if err != nil {
			return fmt.Errorf("read the last connection of %s: %w", c.Name, err)
		}
		sources[c.Name] = unmoved || before == cfg.Location
		for _, location := range cfg.Locations(c) {
			current[location] = true
		}
	}
	var c spool.Commit
	sp.EachLatest(func(t spool.Topic, latest spool.Latest) bool {
		left := sources[t.Source] && strings.HasPrefix(t.Location, before+".") && !current[t.Location]
		if left && t.Kind == spool.KindStatus && string(latest.Data) == "true" {
			c.Entries = append(c.Entries, spool.Entry{Topic: latest.Topic, Time: max(time.Now().UnixMilli(), latest.Time+1), Data: []byte("false")})
		}
		return true
	})
	if before != cfg.Location {
		err := moveCurrentValues(ctx, sp, func(t spool.Topic) (string, bool) {
			place, ok := strings.CutPrefix(t.Location, before+".")
			return cfg.Location + "." + place, ok && sources[t.Source] && current[cfg.Location+"."+place]
		})
		if err != nil {
			return err
		}
	}
	if string(stored) != cfg.Location {
		c.State = map[string][]byte{locationKey: []byte(cfg.Location)}
	}
	if c.State == nil && c.Entries == nil {
		return nil
	}
	_, err = sp.Append(ctx, c)
	return err
}

// releasedLocation takes the location from the newest status, for format 1, which didn't store it
// and had no machines.
func releasedLocation(sp *spool.Spool) (location string) {
	var newest int64
	sp.EachLatest(func(t spool.Topic, latest spool.Latest) bool {
		if t.Kind == spool.KindStatus && latest.Time > newest {
			location, newest = strings.TrimSuffix(t.Location, "."+t.Source), latest.Time
		}
		return true
	})
	return location
}

func moveCurrentValues(ctx context.Context, sp *spool.Spool, to func(spool.Topic) (location string, moves bool)) (err error) {
	var (
		c    spool.Commit
		size int
	)
	sp.EachLatest(func(t spool.Topic, v spool.Latest) bool {
		location, moves := to(t)
		if !moves || t.Kind > spool.KindQuality || deliver.IsRemoved(sp, t) {
			return true
		}
		t.Location = location
		v, _ = sp.LatestOf(v.Topic)
		if there, ok := sp.Latest(t.Location, t.Contract, t.Name); v.Partial || ok && there.Time >= v.Time {
			return true
		}
		data := entry.AppendExtra(v.Data, entry.Copy, []byte("true"))
		c.Entries = append(c.Entries, spool.Entry{Topic: sp.Register(t), Time: v.Time, Original: v.Original, Data: data})
		if size += len(v.Data); size >= maxMoveBytes {
			_, err = sp.Append(ctx, c)
			c, size = spool.Commit{}, 0
		}
		return err == nil
	})
	if err == nil {
		_, err = sp.Append(ctx, c)
	}
	return err
}
