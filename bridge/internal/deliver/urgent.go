package deliver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	// idlePing is how long nothing may pass before the broker is asked whether it is still there.
	idlePing = 15 * time.Second
	// copyEvery is how often all current values are sent again, so that no retention takes the last.
	copyEvery = 24 * time.Hour
	// syncPatience is how long a confirmation waits for its sync: heartbeats go on with a full disk.
	syncPatience = time.Second
)

// urgentSender sends gaps, records, requests, replies, outcomes and heartbeats.
type urgentSender struct {
	*run
	batch   uns.Batch
	beatDue time.Time
	current *settings
}

func newUrgentLane(r *run) *urgentSender {
	return &urgentSender{run: r, batch: r.Destination.NewBatch(true)}
}

// send waits until something is due, and sends it.
func (u *urgentSender) send(ctx context.Context) error {
	if s := u.settings.Load(); s != u.current {
		u.current, u.beatDue = s, time.Time{}
	}
	if u.link.silence() >= idlePing {
		if err := u.Destination.Ping(ctx); err != nil {
			return fromBroker(err)
		}
		if u.link.noteAnswer(); u.reader.Stats().UrgentBacklog == 0 && time.Now().Before(u.beatDue) {
			u.link.noteWorking(urgentLane)
		}
	}
	wait, cancel := context.WithTimeout(ctx, min(idlePing-u.link.silence(), time.Until(u.beatDue)))
	defer cancel()
	defer context.AfterFunc(u.current.replaced, cancel)()
	err := u.reader.WaitUrgent(wait)
	if u.current.replaced.Err() != nil {
		return nil
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if time.Now().Before(u.beatDue) {
		_, err := u.sendUrgent(ctx)
		return err
	}
	return u.sendHeartbeats(ctx)
}

// sendUrgent sends the oldest gaps and messages, as many as suit the link, and only then lets
// the spool pass them. It reports whether any gaps are left that were there when it began.
func (u *urgentSender) sendUrgent(ctx context.Context) (moreGaps bool, err error) {
	urgent, err := u.reader.NextUrgent(ctx)
	if err != nil || len(urgent.Gaps)+len(urgent.Messages) == 0 {
		return false, err
	}
	origins := u.fill(urgent)
	c, failure := u.run.send(ctx, urgentLane, u.batch, true)
	c = origins.translate(c, origins[len(origins)-1]+1)
	if c.Count > 0 {
		u.link.noteGaps(urgent.Gaps[:min(c.Count, len(urgent.Gaps))])
		err = u.confirm(ctx, c)
	}
	return urgent.MoreGaps || c.Count < len(urgent.Gaps) || len(c.Rejected) > 0, cmp.Or(err, failure)
}

func (u *urgentSender) confirm(ctx context.Context, c spool.Confirmation) error {
	if len(c.Rejected) > 0 {
		return u.reader.ConfirmUrgent(ctx, c)
	}
	patient, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	if err := u.reader.ConfirmUrgent(patient, c); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// origins says for each message of a batch which value, gap or message of the spool it is.
type origins []int

func (u *urgentSender) fill(urgent spool.Urgent) (from origins) {
	for i := 0; i < len(urgent.Gaps)+len(urgent.Messages) && u.batch.Room() > 0; i++ {
		if i >= len(urgent.Gaps) {
			u.batch.Add(Exchanged(urgent.Messages[i-len(urgent.Gaps)]))
			from = append(from, i)
			continue
		}
		for m := range Announcements(u.current.Config, urgent.Gaps[i]) {
			u.batch.Add(m)
			from = append(from, i)
		}
	}
	return from
}

// translate counts a gap only when all its messages are done. taken is how many the batch stands for.
func (from origins) translate(c spool.Confirmation, taken int) spool.Confirmation {
	done := spool.Confirmation{Count: taken}
	if c.Count < len(from) {
		done.Count = from[c.Count]
	}
	for _, r := range c.Rejected {
		if r.Index = from[r.Index]; r.Index < done.Count {
			done.Rejected = append(done.Rejected, r)
		}
	}
	done.Rejected = slices.CompactFunc(done.Rejected, func(a, b spool.Rejection) bool { return a.Index == b.Index })
	return done
}
