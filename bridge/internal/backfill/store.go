package backfill

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	// A commit is stored once it has so many values and keys, or bytes.
	commitEntries, commitBytes = 1000, 256 << 10
	// maxNames is how many tags a _recovered names, as in a gap.
	maxNames = 1000
	// slowDelivery is how long a commit waits before the status says so.
	slowDelivery = time.Second
)

// output is the next commit.
type output struct {
	spool.Commit
	bytes  int
	stored time.Time // the last one with entries
}

func (o *output) add(e spool.Entry) { o.Entries, o.bytes = append(o.Entries, e), o.bytes+len(e.Data) }

func (o *output) set(key string, value []byte) {
	if o.State == nil {
		o.State = map[string][]byte{}
	}
	o.State[key] = value
}

func (p *pass) flushIfFull(ctx context.Context) error {
	if len(p.out.Entries)+len(p.out.State) < commitEntries && p.out.bytes < commitBytes {
		return nil
	}
	return p.flush(ctx)
}

func (p *pass) flush(ctx context.Context) error {
	values := len(p.out.Entries)
	err := p.store(ctx)
	if err == nil {
		p.count(values)
	}
	return err
}

func (p *pass) store(ctx context.Context) error {
	o := &p.out
	for began := time.Now(); len(o.Entries) > 0 && !p.delivered() && ctx.Err() == nil; {
		if time.Since(began) > slowDelivery {
			p.setState(status.BackfillWaiting)
		}
		sleep(ctx, min(time.Millisecond+time.Since(began)/4, slowDelivery))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := p.spool.Append(ctx, o.Commit)
	if len(o.Entries) > 0 {
		o.stored = time.Now()
	}
	clear(o.Entries)
	o.Commit, o.bytes = spool.Commit{Entries: o.Entries[:0]}, 0
	return err
}

// delivered reports whether the readers have taken all up to the last commit. The spool evicts what was
// stored first, so history would otherwise push out newer values. A further destination that is away
// holds nothing up while its backlog has less than half of its room.
func (p *pass) delivered() bool {
	since := time.Since(p.out.stored)
	for i, st := range p.spool.AllStats() {
		behind := st.Backlog > 0 && st.OldestAge >= since
		if behind && (i == 0 || float64(st.Backlog+commitEntries)*st.BytesPerValue+commitBytes > float64(st.RoomBytes)) {
			return false
		}
	}
	return true
}

// report sends _recovered for each gap that has had values, and forgets the old gaps.
func (p *pass) report(ctx context.Context) error {
	for i := range p.gaps {
		g := &p.gaps[i]
		if !p.decided(g.AtMS) {
			continue
		}
		results, err := p.addRecovered(g)
		shown := p.resultsWith(results)
		if results != nil {
			list, _ := json.Marshal(shown) // numbers and strings can't fail
			p.out.set(p.prefix+resultsKey, list)
		}
		if i < len(p.gaps)-keptGaps && (p.failure == nil || p.last) {
			p.out.set(p.prefix+gapPrefix+digits(g.Number), nil)
		}
		if err == nil && len(p.out.State) > 0 {
			err = p.store(ctx)
		}
		if err != nil {
			return err
		}
		p.setResults(shown)
		for _, r := range results {
			p.log.Info().Str("location", r.Location).Str("cause", r.Cause).Int64("values", r.Values).Msg("a gap was filled from the server's history")
		}
	}
	return nil
}

// addRecovered turns a gap's counts into a message for each location.
func (p *pass) addRecovered(g *gap) (results []status.Recovered, err error) {
	prefix, byLocation := p.prefix+countPrefix+digits(g.Number), map[string]*uns.Recovered{}
	err = p.spool.EachState(prefix, func(record string, value []byte) error {
		key := strings.TrimPrefix(record, prefix)
		location := tags.Location(p.site, p.source, key)
		if byLocation[location] == nil {
			byLocation[location] = &uns.Recovered{FromMS: g.FromMS, UntilMS: g.UntilMS, Cause: g.Cause}
		}
		n, _ := binary.Uvarint(value)
		r := byLocation[location]
		r.Values, r.Tags = r.Values+int64(n), append(r.Tags, tags.Name(key))
		p.out.set(record, nil)
		return nil
	})
	for _, location := range slices.Sorted(maps.Keys(byLocation)) {
		r := byLocation[location]
		latest, _ := p.spool.Latest(location, uns.ContractRecovered, g.Cause)
		r.TimestampMS = max(time.Now().UnixMilli(), latest.Time+1)
		results = append(results, status.Recovered{
			Location: location, Cause: r.Cause, FromMS: r.FromMS, UntilMS: r.UntilMS, Values: r.Values, Tags: len(r.Tags), MS: r.TimestampMS,
		})
		if len(r.Tags) > maxNames {
			r.Tags = nil
		}
		payload, _ := json.Marshal(r) // numbers and strings can't fail
		topic := spool.Topic{Location: location, Source: p.source, Contract: uns.ContractRecovered, Name: g.Cause, Kind: spool.KindEvent}
		p.out.add(spool.Entry{Topic: p.spool.Register(topic), Time: r.TimestampMS, Data: payload})
	}
	return results, err
}
