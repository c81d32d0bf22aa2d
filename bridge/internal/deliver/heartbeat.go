package deliver

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/watched"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// sendHeartbeats takes the complete spans first. Every gap that they count on is then in the
// spool, and reaches the broker before them.
func (u *urgentSender) sendHeartbeats(ctx context.Context) error {
	u.reader.CopyEvery(copyEvery)
	spans := map[string]spool.Span{}
	for _, source := range u.current.Sources {
		span, locations := u.reader.Complete(source.Name), watched.Load(u.spool, source.Name)
		for _, location := range u.current.Locations(source) {
			spans[location] = locations.Span(location, span)
		}
	}
	for more := true; more; {
		var err error
		if more, err = u.sendUrgent(ctx); err != nil {
			return err
		}
	}
	began, connected := time.Now(), u.link.connected()
	for _, m := range u.heartbeats(spans) {
		u.batch.Add(m)
	}
	if _, err := u.run.send(ctx, urgentLane, u.batch, false); err != nil {
		return err
	}
	// If they told of an outage that they have just ended, the next ones follow at once.
	if connected || !u.link.connected() {
		u.beatDue = began.Add(u.current.Heartbeat)
	}
	return nil
}

// heartbeats returns one for each location of each source or, without sources, for each call.
func (u *urgentSender) heartbeats(spans map[string]spool.Span) (messages []*uns.Outgoing) {
	st := u.Options.Status()
	judged := verdict.Of(st).Verdict
	host, _ := os.Hostname() // it stays empty if the system has none
	u.lastBeat = max(u.lastBeat+1, time.Now().UnixMilli())
	common := uns.Heartbeat{
		TimestampMS: u.lastBeat, EveryMS: u.current.Heartbeat.Milliseconds(), Host: host, Version: st.Version,
		Level: string(judged.Level), Backlog: u.reader.Stats().Backlog, SpoolID: u.spool.ID(),
	}
	if judged.Level != verdict.OK {
		common.Problem = judged.Headline
	}
	if seconds := u.CatchUp(); seconds != nil {
		common.CatchUpS = new(int64(math.Ceil(*seconds)))
	}
	for _, at := range placesOf(u.current.Config, "") {
		if at.call && len(u.current.Sources) > 0 {
			continue
		}
		beat := common
		beat.Connected = !u.finishing.Load()
		if !at.call {
			var source status.Source
			if i := slices.IndexFunc(st.Sources, func(s status.Source) bool { return s.Name == at.source }); i >= 0 {
				source = st.Sources[i]
			}
			beat.Connected, beat.IntervalMS = beat.Connected && source.Connected, source.IntervalMS
		}
		if span := spans[at.location]; span != (spool.Span{}) {
			beat.CompleteFromMS, beat.CompleteUntilMS = &span.From, &span.Until
		}
		payload, _ := json.Marshal(beat) // numbers and strings can't fail
		messages = append(messages, &uns.Outgoing{
			Topic: uns.Topic{Location: at.location, Contract: uns.ContractHeartbeat, Name: uns.HeartbeatName},
			Kind:  uns.KindHeartbeat, Source: at.source, Payload: payload,
		})
	}
	return messages
}
