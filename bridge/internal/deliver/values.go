package deliver

import (
	"cmp"
	"context"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// roundValues is about the most values that are read from the spool at once.
const roundValues = 8192

// valueSender sends the backlog, oldest first, and copies of current values.
type valueSender struct {
	*run
	batch   uns.Batch
	message uns.Outgoing
	filter  *filter
	added   origins // of the batch, if the filter passes over any
	current *settings
	limit   int
	brake   *brake // nil if no machine waits
}

func newValueLane(r *run) *valueSender {
	return &valueSender{run: r, batch: r.Destination.NewBatch(false), filter: newFilter(r.To, r.spool)}
}

func (v *valueSender) configure(s *settings) {
	if v.current, v.limit, v.brake = s, roundValues, nil; needsBrake(s.Config) {
		v.limit, v.brake = brakedValues, &brake{}
	}
}

// send sends as much as suits the link, and only then lets the spool pass it.
func (v *valueSender) send(ctx context.Context) error {
	if s := v.settings.Load(); s != v.current {
		v.configure(s)
	}
	if copies := v.reader.NextCopies(min(v.limit, v.batch.Room()), v.isCurrent); len(copies) > 0 {
		c, _, err := v.sendValues(ctx, copies, true)
		v.reader.ConfirmCopies(c.Count) // a rejected copy is no loss
		return err
	}
	if v.reader.Stats().Backlog == 0 { // what failed may have been evicted since
		v.link.noteWorking(valuesLane)
	}
	values, err := v.reader.Next(ctx, v.limit)
	if err != nil || len(values) == 0 {
		return err
	}
	began := time.Now()
	c, delivered, failure := v.sendValues(ctx, values, false)
	if c.Count > 0 {
		err = v.reader.Confirm(ctx, c)
	}
	backlog := v.reader.Stats().Backlog
	v.link.noteDelivered(delivered, backlog)
	switch {
	case v.brake == nil:
	case failure != nil:
		*v.brake = brake{}
	default:
		time.Sleep(v.brake.rest(time.Since(began), backlog))
	}
	return cmp.Or(err, failure)
}

// sendValues returns what the spool may be told, which includes the values that the filter passed over.
func (v *valueSender) sendValues(ctx context.Context, values []spool.Stored, copies bool) (c spool.Confirmation, delivered int, err error) {
	taken, filters := 0, v.To.Filters()
	for v.added = v.added[:0]; taken < len(values) && v.batch.Room() > 0; taken++ {
		topic := v.spool.Topic(values[taken].Topic)
		if filters {
			if !v.filter.selects(values[taken].Topic, &topic) {
				continue
			}
			v.added = append(v.added, taken)
		}
		SetValue(&v.message, &topic, &values[taken], copies)
		v.batch.Add(&v.message)
	}
	v.message = uns.Outgoing{} // or it would hold a large value
	if filters && len(v.added) == 0 {
		return spool.Confirmation{Count: taken}, 0, nil
	}
	c, err = v.run.send(ctx, valuesLane, v.batch, true)
	if delivered = c.Count - len(c.Rejected); filters {
		c = v.added.translate(c, taken)
	}
	return c, delivered, err
}

// isCurrent reports whether a consumer that starts now should find a topic's latest value.
func (v *valueSender) isCurrent(t spool.Topic) bool {
	return v.current.locations[t.Location] && (t.Kind != spool.KindValue || !IsRemoved(v.spool, t))
}

// IsRemoved reports whether a topic's tag has the quality Removed.
func IsRemoved(sp *spool.Spool, t spool.Topic) bool {
	quality, _ := sp.Latest(t.Location, uns.ContractQuality, t.Name)
	text, _ := entry.Split(quality.Data, nil)
	return string(text) == `"Removed"`
}
