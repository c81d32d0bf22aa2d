package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
)

// stuck is how long a commit may take before the bridge counts as not collecting.
const stuck = time.Minute

// Stuck reports whether a restart could help. It can't with a full disk, or with a server or a
// broker that is down. It hangs if the bridge's locks do.
func (b *Bridge) Stuck() bool { return !b.Status().Collecting && !b.spool.Stats().DiskFull }

// Status describes the bridge. It does no I/O.
func (b *Bridge) Status() status.Status {
	b.mu.Lock()
	cfg, sources, loaded, deliveries := b.config, b.sources, b.loaded, b.deliveries
	b.mu.Unlock()
	stats := b.spool.Stats()
	st := status.Status{
		Version: b.options.Version, Location: cfg.Location, Config: loaded, Sources: []status.Source{},
		NowMS: time.Now().UnixMilli(), UptimeSeconds: time.Since(b.started).Seconds(),
		Collecting: b.spool.Err() == nil && stats.Stalled < stuck && !stats.DiskFull,
	}
	destinations := cfg.Destinations()
	first := deliveries[destinations[0].Reader()]
	rate := 0.0
	for _, c := range cfg.Sources {
		// This stands until Run has started the source.
		source := status.Source{Name: c.Name, Endpoint: c.Endpoint, SinceMS: loaded.LoadedMS, Warnings: []string{}, TagProblems: []string{}}
		if s, ok := sources[c.Name]; ok {
			source = s.Status()
		}
		if !source.Connected {
			source.ValuesPerSecond = 0
		}
		if first.reader != nil {
			complete := first.reader.Complete(c.Name)
			source.CompleteFromMS, source.CompleteUntilMS = complete.From, complete.Until
		}
		st.Sources, rate = append(st.Sources, source), rate+source.ValuesPerSecond
	}
	for _, to := range destinations {
		st.Destinations = append(st.Destinations, deliveries[to.Reader()].status(to, rate, st.NowMS))
	}
	main := st.Destinations[0]
	st.UNS, st.Delivering, st.GapsByCause = main.UNS, main.Connected, main.GapsByCause
	st.Spool = spoolStatus(stats, rate, st.Delivering)
	st.Spool.CatchUpSeconds = main.CatchUpSeconds
	st.Gaps = gapStatus(b.spool.RecentGaps(), st.NowMS)
	if x := b.exchange.Load(); x != nil {
		st.Exchange = x.Status()
	}
	for _, named := range st.Exchange.SetAside { // the spool counts them among what it couldn't decode
		st.Spool.Unreadable = max(st.Spool.Unreadable-named.Count, 0)
	}
	b.day.Describe(&st)
	return st
}

// Day returns the rates and the backlog of the last day.
func (b *Bridge) Day() status.Day { return b.day.Day(time.Now().UnixMilli()) }

// status also serves for a delivery that Run hasn't started yet.
func (d delivery) status(to config.Destination, rate float64, nowMS int64) status.Destination {
	st := status.Destination{
		Name: to.Name, Kind: to.Kind, Gaps: []status.Gap{}, GapsByCause: map[string]int64{},
		UNS: status.UNS{Problem: "connecting", SinceMS: nowMS, Warnings: []string{}},
	}
	if d.reader != nil {
		st.UNS, st.GapsByCause = d.Status()
		own := spoolStatus(d.reader.Stats(), rate, st.Connected)
		st.Warning, st.Backlog, st.UrgentBacklog, st.OldestAgeSeconds = own.Warning, own.Backlog, own.UrgentBacklog, own.OldestAgeSeconds
		st.CatchUpSeconds, st.HoursLeft, st.Rejected, st.Evicted = d.CatchUp(), own.HoursLeft, own.Rejected, own.Evicted
		st.Gaps = gapStatus(slices.DeleteFunc(d.reader.RecentGaps(), func(gap spool.Gap) bool {
			return !slices.Contains([]string{spool.CauseFull, spool.CauseDamaged, spool.CauseRejected, spool.CauseBrokerLost}, gap.Cause)
		}), nowMS)
	}
	st.Brokers, st.Topic = to.Where()
	return st
}

func spoolStatus(stats spool.Stats, rate float64, delivering bool) status.Spool {
	st := status.Spool{
		Problem: stats.Problem, Backlog: stats.Backlog, UrgentBacklog: stats.UrgentBacklog, OldestAgeSeconds: stats.OldestAge.Seconds(),
		Bytes: stats.Bytes, MaxBytes: stats.MaxBytes, FreeBytes: stats.FreeBytes, Rejected: stats.Rejected, Unreadable: stats.Unreadable,
		SyncSeconds: stats.SyncTime.Seconds(), Stored: stats.Stored, Evicted: stats.Evicted, Syncs: stats.Syncs, ValuesPerSecond: rate,
	}
	if stats.Stalled >= stuck {
		st.Problem = fmt.Sprintf("a write to the spool's disk has taken %s so far: check the disk", stats.Stalled.Round(time.Second))
	}
	if rate == 0 {
		return st
	}
	hours := float64(stats.RoomBytes) / (stats.BytesPerValue * rate) / 3600
	st.HoursLeft = &hours
	halfFull := float64(stats.Backlog)*stats.BytesPerValue > float64(stats.RoomBytes)
	if st.Problem == "" && (halfFull || !delivering && stats.OldestAge > time.Minute && hours < 24) {
		st.Warning = fmt.Sprintf("with no broker, the oldest values are deleted in about %.1f hours: restore the uplink, or raise spool.max_size", hours)
	}
	return st
}

func gapStatus(gaps []spool.Gap, nowMS int64) []status.Gap {
	list := make([]status.Gap, len(gaps))
	for i, gap := range gaps {
		list[i] = status.Gap{
			Source: gap.Source, Location: gap.Location, Cause: gap.Cause, FromMS: gap.From, UntilMS: gap.Until, Tags: gap.Tags,
			Sent: gap.Time != 0, AnnouncedMS: cmp.Or(gap.Time, nowMS),
		}
		if gap.Values >= 0 {
			list[i].Values = &gap.Values
		}
	}
	return list
}

// Tags returns a page of the tags' latest states.
func (b *Bridge) Tags(query status.TagQuery) status.TagPage {
	b.mu.Lock()
	sources := b.sources
	b.mu.Unlock()
	page := status.TagPage{Tags: []status.Tag{}}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		sources[name].Tags(query, &page)
	}
	return page
}
