// Package uplink is the embedded broker at the end of a cable, for the faults that change its
// speed or make it forget.
package uplink

import (
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/uns/broker"
)

// An Uplink ends with its test.
type Uplink struct {
	*broker.Broker
	Cable *cable.Cable // all of a client's connections go through it

	t          testing.TB
	partitions int32
}

// Start starts a broker whose topic has that many partitions.
func Start(t testing.TB, partitions int32) *Uplink {
	t.Helper()
	u := &Uplink{t: t, partitions: partitions}
	var err error
	u.Cable, err = cable.Loose()
	u.check(err)
	t.Cleanup(u.Cable.Close)
	u.Broker, err = broker.Start(broker.Options{Partitions: int(partitions), Advertise: u.Cable.Addr(), Dir: t.TempDir()})
	u.check(err)
	t.Cleanup(u.Close)
	u.check(u.Cable.Plug(u.Addr()))
	return u
}

func (u *Uplink) check(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

// StopSyncing returns what restarts the broker without all that it has confirmed from now on.
func (u *Uplink) StopSyncing() (forget func()) {
	synced := make([]int64, u.partitions)
	for partition := range u.partitions {
		synced[partition] = u.End(partition)
	}
	return func() {
		for partition := range u.partitions {
			u.check(u.ForgetTail(partition, synced[partition]))
		}
		u.Restore()
	}
}

// Thin slows the cable to 64 kbit/s with 300 ms each way. drop ends that, and all connections.
func (u *Uplink) Thin() (drop func()) {
	u.Cable.SetSpeed(cable.Speed{BytesPerSecond: 8000, Delay: 300 * time.Millisecond})
	return func() {
		u.Cut()
		u.Cable.SetSpeed(cable.Speed{})
		u.Restore()
	}
}
