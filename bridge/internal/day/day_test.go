package day

import (
	"context"
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

// box is a bridge whose time a test moves.
type box struct {
	*Log
	status.Status
}

func newBox(t *testing.T) *box {
	sp, err := spool.Open(spool.Options{Dir: t.TempDir(), Disk: spooltest.NewDisk()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sp.Close() })
	b := &box{Log: &Log{spool: sp}, Status: status.Status{NowMS: 1_800_000_000_000}}
	b.Sources = []status.Source{{Name: "line1", Connected: true, SinceMS: b.NowMS}}
	b.start(t)
	return b
}

func (b *box) start(t *testing.T) {
	var err error
	if b.Log, err = Open(b.spool, b.NowMS); err != nil {
		t.Fatal(err)
	}
	b.UptimeSeconds, b.Spool.Stored = 0, 0
}

// pass lets time go by at a rate, and counts the looks after which there was something to write.
func (b *box) pass(seconds int, rate int64) (writes int) {
	for range seconds / 2 {
		b.NowMS, b.UptimeSeconds, b.Spool.Stored = b.NowMS+2000, b.UptimeSeconds+2, b.Spool.Stored+2*rate
		if b.note(b.Status); len(b.unsaved) > 0 {
			writes++
		}
		b.write()
	}
	return writes
}

func TestADayIsKeptAndAnIdleOneWritesNothing(t *testing.T) {
	b := newBox(t)
	if writes := b.pass(30*3600, 0); writes != 1 {
		t.Errorf("an idle bridge wrote %d times, want only at its start", writes)
	}
	if writes := b.pass(3600, 100); writes != 12 {
		t.Errorf("a busy one wrote %d times in an hour", writes)
	}
	if points := b.Day(b.NowMS).Points; len(points) != maxMinutes-10+maxRecent || points[len(points)-1].Stored != 100 {
		t.Errorf("there are %d points, the last %+v", len(points), points[len(points)-1])
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	b.Run(ended, func() status.Status { return b.Status })
	b.NowMS += 88_000
	b.start(t)
	if points := b.Day(b.NowMS).Points; len(points) != maxMinutes-1 || points[len(points)-1].Stored != 100 {
		t.Errorf("after a restart there are %d points", len(points))
	}
	if b.Describe(&b.Status); len(b.Outages) != 1 || b.Outages[0].UntilMS-b.Outages[0].FromMS != 88_000 {
		t.Errorf("the outages are %+v", b.Outages)
	}
}

func TestOutagesBetweenTwoLooksAreKeptUpToALimit(t *testing.T) {
	b := newBox(t)
	for range 2 * maxOutages {
		b.Sources[0].SinceMS = b.NowMS + 500
		b.pass(2, 0)
	}
	b.start(t)
	if b.Describe(&b.Status); len(b.Outages) != maxOutages || b.Outages[maxOutages-2].UntilMS != b.Sources[0].SinceMS {
		t.Errorf("there are %d outages", len(b.Outages))
	}
	b.NowMS += dayMS
	if b.Describe(&b.Status); len(b.Outages) != 0 {
		t.Errorf("a day later there are %d", len(b.Outages))
	}
}
