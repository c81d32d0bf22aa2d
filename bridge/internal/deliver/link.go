package deliver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/internal/fault"
	"github.com/uabridge/uabridge/bridge/internal/meter"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

type lane int

const (
	valuesLane lane = iota
	urgentLane
)

// link is what is known of the broker. It is connected while neither lane fails, so a broker
// that takes heartbeats and refuses values isn't. It logs a fault when it starts and ends.
type link struct {
	log       zerolog.Logger
	delivered meter.Meter

	mu          sync.Mutex
	status      status.UNS // SentBytes counts earlier runs
	destination uns.Destination
	lanes       [2]laneState
	heard       time.Time // when the broker last confirmed or answered
	rejected    time.Time // when it last rejected something
	worked      bool      // the destination has been connected
	causes      fault.Causes
	gaps        map[string]int64
	backlog     trend
}

type laneState struct {
	failing    bool
	progressed bool          // since its last failure
	retry      chan struct{} // the other lane works again
}

func newLink(log zerolog.Logger) *link {
	return &link{log: log, status: status.UNS{Problem: "connecting", SinceMS: time.Now().UnixMilli()}, gaps: map[string]int64{}}
}

// use starts a run, and returns the function that ends it.
func (l *link) use(destination uns.Destination) (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.destination, l.heard, l.worked = destination, time.Time{}, false
	for i := range l.lanes {
		l.lanes[i] = laneState{retry: make(chan struct{}, 1)}
	}
	return func() {
		destination.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.status.SentBytes += destination.Condition().SentBytes
		l.destination = nil
	}
}

func (l *link) connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status.Connected
}

// silence returns for how long the broker has said nothing.
func (l *link) silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.heard)
}

// noteAnswer takes the answer to a ping, which ends no lane's failure.
func (l *link) noteAnswer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = time.Now()
	l.judge()
}

func (l *link) noteConfirmed(lane lane, rejected []spool.Rejection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[lane].failing {
		select {
		case l.lanes[1-lane].retry <- struct{}{}:
		default:
		}
	}
	l.heard, l.lanes[lane].failing, l.lanes[lane].progressed = time.Now(), false, true
	l.judge()
	if len(rejected) == 0 {
		return
	}
	if time.Since(l.rejected) > 10*time.Minute {
		l.log.Warn().Str("reason", rejected[0].Reason).
			Msg("the broker rejects some messages, so they are set aside: fix the cause, then run `uabridge spool retry`")
	}
	l.rejected = time.Now()
}

// noteWorking says that a lane has nothing left that it failed to send.
func (l *link) noteWorking(lane lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[lane].failing {
		l.lanes[lane].failing = false
		l.judge()
	}
}

// judge needs mu.
func (l *link) judge() {
	if l.heard.IsZero() {
		return
	}
	l.worked = true
	if !l.status.Connected && !l.lanes[valuesLane].failing && !l.lanes[urgentLane].failing {
		l.status.Connected, l.status.Problem, l.status.SinceMS = true, "", l.heard.UnixMilli()
		l.causes = nil
		l.log.Info().Msg("connected to the broker")
	}
	condition := l.destination.Condition()
	for _, warning := range condition.Warnings {
		if !slices.Contains(l.status.Warnings, warning) {
			l.log.Warn().Msg(warning)
		}
	}
	if condition.Unsafe != "" && condition.Unsafe != l.status.Unsafe {
		l.log.Error().Msg(condition.Unsafe)
	}
	l.status.Warnings, l.status.Unsafe = condition.Warnings, condition.Unsafe
}

// noteFailure reports whether the lane has had something confirmed since its last failure.
func (l *link) noteFailure(lane lane, err error) (progressed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	progressed = l.lanes[lane].progressed
	l.heard, l.lanes[lane].failing, l.lanes[lane].progressed = time.Time{}, true, false
	if l.status.Connected {
		l.status.Connected, l.status.SinceMS = false, time.Now().UnixMilli()
	}
	if l.worked && isCutOff(err) {
		l.log.Debug().Err(err).Msg("the connection to the broker failed")
		broker, _, _ := strings.Cut(err.Error(), ": ") // every destination's errors start with its address
		err = fmt.Errorf("%s: %w", broker, errCutOff)
	}
	if l.status.Problem = err.Error(); l.causes.New(err) {
		l.log.Warn().Msg("not delivering, so values wait in the spool: " + err.Error())
	}
	return progressed
}

// errCutOff stands for errors whose advice is about settings, once those have proved right.
var errCutOff = errors.New("it worked before, and now can't be reached: check that it runs, and the network to it")

func isCutOff(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" && !errors.As(err, new(*net.DNSError)) // a TLS alert and a name have their own advice
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// pause ends early when the other lane has got over a failure.
func (l *link) pause(ctx context.Context, lane lane, d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.lanes[lane].retry:
	case <-ctx.Done():
	}
}

func (l *link) noteDelivered(values int, backlog int64) {
	l.delivered.Add(values)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlog.note(time.Now(), backlog)
}

func (l *link) noteGaps(gaps []spool.Gap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, gap := range gaps {
		l.gaps[gap.Cause]++
		line := l.log.Warn().Str("source", gap.Source)
		if gap.Location != "" { // otherwise it concerns all of them
			line = line.Str("location", gap.Location)
		}
		line.Str("cause", gap.Cause).Time("from", time.UnixMilli(gap.From)).Time("until", time.UnixMilli(gap.Until)).Msg("announced a gap")
	}
}

// Status describes the link, but for its address, and counts the gaps that were announced, by cause.
func (d *Deliverer) Status() (status.UNS, map[string]int64) {
	l := d.link
	l.mu.Lock()
	defer l.mu.Unlock()
	st := l.status
	st.Warnings = append([]string{}, st.Warnings...)
	st.Delivered, st.ValuesPerSecond = l.delivered.Read()
	if !st.Connected {
		st.ValuesPerSecond = 0
	}
	if l.destination != nil {
		st.SentBytes += l.destination.Condition().SentBytes
	}
	return st, maps.Clone(l.gaps)
}
