package deliver

import (
	"cmp"
	"context"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// roundValues is about the most values that are read from the spool at once.
const roundValues = 8192

// valueSender sends the backlog, oldest first, and copies of current values.
type valueSender struct {
	*run
	batch     uns.Batch
	message   uns.Outgoing
	locations map[string]bool
	limit     int
	brake     *brake // nil if no machine waits
}

func newValueLane(r *run) *valueSender {
	v := &valueSender{run: r, batch: r.Destination.NewBatch(false), locations: map[string]bool{}, limit: roundValues}
	for _, at := range placesOf(r.Config, "") {
		v.locations[at.location] = true
	}
	if needsBrake(r.Config) {
		v.limit, v.brake = brakedValues, &brake{}
	}
	return v
}

// send sends as much as suits the link, and only then lets the spool pass it.
func (v *valueSender) send(ctx context.Context) error {
	if copies := v.reader.NextCopies(min(v.limit, v.batch.Room()), v.isCurrent); len(copies) > 0 {
		c, err := v.sendValues(ctx, copies, true)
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
	c, failure := v.sendValues(ctx, values, false)
	if c.Count > 0 {
		err = v.reader.Confirm(ctx, c)
	}
	backlog := v.reader.Stats().Backlog
	v.link.noteDelivered(c.Count-len(c.Rejected), backlog)
	switch {
	case v.brake == nil:
	case failure != nil:
		*v.brake = brake{}
	default:
		time.Sleep(v.brake.rest(time.Since(began), backlog))
	}
	return cmp.Or(err, failure)
}

func (v *valueSender) sendValues(ctx context.Context, values []spool.Stored, copies bool) (spool.Confirmation, error) {
	for i := 0; i < len(values) && v.batch.Room() > 0; i++ {
		topic := v.spool.Topic(values[i].Topic)
		SetValue(&v.message, &topic, &values[i], copies)
		v.batch.Add(&v.message)
	}
	v.message = uns.Outgoing{} // or it would hold a large value
	return v.run.send(ctx, valuesLane, v.batch, true)
}

// isCurrent reports whether a consumer that starts now should find a topic's latest value.
func (v *valueSender) isCurrent(t spool.Topic) bool {
	return v.locations[t.Location] && (t.Kind != spool.KindValue || !IsRemoved(v.spool, t))
}

// IsRemoved reports whether a topic's tag has the quality Removed.
func IsRemoved(sp *spool.Spool, t spool.Topic) bool {
	quality, _ := sp.Latest(t.Location, uns.ContractQuality, t.Name)
	return string(quality.Data) == `"Removed"`
}
