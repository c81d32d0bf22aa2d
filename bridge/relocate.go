package bridge

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// locationKey is the spool's state that holds the bridge's location at its last start or reload.
const locationKey = "location"

// maxMoveBytes ends a commit of moved values.
const maxMoveBytes = 1 << 20

// relocate tells the UNS of the locations that cfg has left, and gives a changed location the
// current values: a subscription that is resumed doesn't bring them again. It can be interrupted
// and run again. No source may be running under a location that it changes.
func relocate(ctx context.Context, sp *spool.Spool, cfg *config.Config) error {
	current := map[string]bool{}
	for _, source := range cfg.Sources {
		for _, location := range cfg.Locations(source) {
			current[location] = true
		}
	}
	stored, err := sp.State(locationKey)
	if err != nil {
		return fmt.Errorf("read the last location: %w", err)
	}
	var (
		c      spool.Commit
		before = string(stored)
		newest int64
	)
	sp.EachLatest(func(t spool.Topic, latest spool.Latest) bool {
		if t.Kind != spool.KindStatus {
			return true
		}
		if stored == nil && latest.Time > newest { // format 1 has no machines, and didn't store it
			before, newest = strings.TrimSuffix(t.Location, "."+t.Source), latest.Time
		}
		if !current[t.Location] && t.Contract == uns.ContractStatus && string(latest.Data) == "true" {
			c.Entries = append(c.Entries, spool.Entry{Topic: latest.Topic, Time: max(time.Now().UnixMilli(), latest.Time+1), Data: []byte("false")})
		}
		return true
	})
	if before != "" && before != cfg.Location {
		if err := moveCurrentValues(ctx, sp, before, cfg.Location, current); err != nil {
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

func moveCurrentValues(ctx context.Context, sp *spool.Spool, from, to string, current map[string]bool) (err error) {
	var (
		c    spool.Commit
		size int
	)
	sp.EachLatest(func(t spool.Topic, v spool.Latest) bool {
		place, ok := strings.CutPrefix(t.Location, from+".")
		if !ok || !current[to+"."+place] || t.Kind > spool.KindQuality || deliver.IsRemoved(sp, t) {
			return true
		}
		t.Location = to + "." + place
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
