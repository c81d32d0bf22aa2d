package demo

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/opcua/sim"
)

// workstation asks the MES about part after part, and reports each approved one as finished.
type workstation struct {
	machine *station.Station
	mes     *station.MES

	latest                   atomic.Pointer[answered]
	finished, refused, wrong atomic.Int64
}

type answered struct {
	station.Answer
	part string
}

func newWorkstation(server *sim.Server) (*workstation, error) {
	machine, err := station.Add(server)
	if err != nil {
		return nil, err
	}
	mes, err := station.StartMES()
	return &workstation{machine: machine, mes: mes}, err
}

// run works until ctx ends, and leaves the part of that moment unfinished.
func (w *workstation) run(ctx context.Context, cycle time.Duration) error {
	for serial := 4711; pause(ctx, cycle); serial++ {
		part := fmt.Sprint("P-", serial)
		answer, err := w.machine.Work(ctx, part, math.Round(420+10*rand.NormFloat64())/10)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return fmt.Errorf("the simulated station has failed: %w", err)
		case answer.Approved != station.Approves(part):
			w.wrong.Add(1)
		case answer.Approved:
			w.finished.Add(1)
		default:
			w.refused.Add(1)
		}
		w.latest.Store(&answered{answer, part})
	}
	return nil
}

// undelivered counts the parts whose record the bridge has confirmed, and the MES hasn't got yet.
func (w *workstation) undelivered() int64 {
	return max(0, w.finished.Load()-int64(w.mes.Counts(station.Finished).Effects))
}

// verdict sums up the station's work, and fails unless each part had its own answer and took effect once.
func (w *workstation) verdict() (summary string, err error) {
	twice := w.mes.Counts(station.Release).Twice + w.mes.Counts(station.Finished).Twice
	summary = fmt.Sprintf("%s approved and finished, %s refused; the MES booked %d twice",
		number(w.finished.Load()), number(w.refused.Load()), twice)
	if twice > 0 || w.wrong.Load() > 0 || w.undelivered() > 0 {
		err = fmt.Errorf("the station's handshake is broken: %d parts were booked twice, %d got a wrong answer, and %d never reached the MES",
			twice, w.wrong.Load(), w.undelivered())
	}
	return summary, err
}
