package forward

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/fault"
	"github.com/uabridge/uabridge/bridge/internal/meter"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// link is what is known of the broker. It logs a fault when it starts and ends, not on every try.
type link struct {
	log       zerolog.Logger
	delivered meter.Meter

	mu        sync.Mutex
	status    status.UNS // SentBytes counts the producers of earlier runs
	producers []uns.Destination
	heard     time.Time // when the broker last confirmed or answered
	rejected  time.Time // when it last rejected something
	causes    fault.Causes
	gaps      map[string]int64
}

// New returns a Forwarder that does nothing until it is run.
func New(sp *spool.Spool, log zerolog.Logger) *Forwarder {
	state := status.UNS{Problem: "connecting", SinceMS: time.Now().UnixMilli()}
	return &Forwarder{spool: sp, link: link{log: log, status: state, gaps: map[string]int64{}}}
}

// use starts a run, and returns the function that ends it.
func (l *link) use(cfg config.UNS, producers ...uns.Destination) (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status.Brokers, l.status.Topic, l.producers, l.heard = cfg.Brokers, cfg.Topic, slices.Compact(producers), time.Time{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, producer := range l.producers {
			producer.Close()
			l.status.SentBytes += producer.Condition().SentBytes
		}
		l.producers = nil
	}
}

// unproven reports whether the broker has said nothing for that long.
func (l *link) unproven(d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.heard) >= d
}

// noteReached takes an answer to a ping, which proves nothing while a broker refuses what is sent.
func (f *Forwarder) noteReached(producer uns.Destination) {
	f.mu.Lock()
	failing := !f.status.Connected && !f.heard.IsZero()
	f.heard = time.Now()
	f.mu.Unlock()
	if stats := f.spool.Stats(); !failing || stats.Backlog+stats.UrgentBacklog == 0 {
		f.noteSuccess(producer)
	}
}

func (l *link) noteSuccess(producer uns.Destination) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = time.Now()
	if !l.status.Connected {
		l.status.Connected, l.status.Problem, l.status.SinceMS = true, "", l.heard.UnixMilli()
		l.causes = nil
		l.log.Info().Strs("brokers", l.status.Brokers).Msg("connected to the broker")
	}
	if warnings := producer.Condition().Warnings; !slices.Equal(warnings, l.status.Warnings) {
		l.status.Warnings = warnings
		for _, warning := range warnings {
			l.log.Warn().Msg(warning)
		}
	}
}

func (l *link) noteFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.status.Connected {
		l.status.Connected, l.status.SinceMS = false, time.Now().UnixMilli()
	}
	if l.status.Problem = err.Error(); l.causes.New(err) {
		l.log.Warn().Msg("not delivering, so values wait in the spool: " + err.Error())
	}
}

func (l *link) noteRejected(rejected []spool.Rejection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.rejected) > 10*time.Minute {
		l.log.Warn().Str("reason", rejected[0].Reason).
			Msg("the broker rejects some messages, so they are set aside: mend the cause, then run `uabridge spool retry`")
	}
	l.rejected = time.Now()
}

func (l *link) noteGaps(gaps []spool.Gap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, gap := range gaps {
		l.gaps[gap.Cause]++
		l.log.Warn().Str("source", gap.Source).Str("cause", gap.Cause).
			Time("from", time.UnixMilli(gap.From)).Time("until", time.UnixMilli(gap.Until)).Msg("announced a gap")
	}
}

// Status describes the link, and counts the gaps that were announced, by cause.
func (l *link) Status() (status.UNS, map[string]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	st := l.status
	st.Warnings = append([]string{}, st.Warnings...)
	st.Delivered, st.ValuesPerSecond = l.delivered.Read()
	for _, producer := range l.producers {
		st.SentBytes += producer.Condition().SentBytes
	}
	return st, maps.Clone(l.gaps)
}
