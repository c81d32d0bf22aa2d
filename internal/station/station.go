// Package station is a simulated machine that asks an MES about each part and reports it finished,
// and the small MES that it asks. The demo, the tests and the benchmark use them.
//
// The machine plays the PLC's side of docs/handshakes.md, and knows nothing of the bridge.
package station

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/opcua/sim"
)

// Number is the station's number, the second field of its keys.
const Number = 3

// PLC holds the station's nodes, named as in "Station.Ask". A *sim.Server is one.
type PLC interface {
	Get(node string) (any, error)
	Set(node string, value any) error
}

// Station is the machine. It works on one request and one record at a time.
type Station struct {
	Skip atomic.Uint32 // how many numbers a machine that counts leaves out before its next message

	plc    PLC
	counts bool
	scan   time.Duration

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a node is written
}

// Answer is what the machine learnt of a part.
type Answer struct {
	Approved bool
	Took     time.Duration // from raising the trigger until ready was seen
}

// Add gives a server the folder Station and returns its machine. It takes the server's OnWrite
// hook: a caller that sets its own must call Scan in it.
func Add(server *sim.Server) (*Station, error) {
	nodes := []sim.Node{{ID: "Station", Folder: true}}
	add := func(value any, names ...string) {
		for _, name := range names {
			nodes = append(nodes, sim.Node{ID: "Station." + name, Name: name, Parent: "Station", Value: value})
		}
	}
	add(false, "Ask", "AskAck", "Finished", "FinishedAck", "Approved", "ReplyReady")
	add("", "Part", "ReplyPart")
	add(int32(0), "Station", "ReplyStation")
	add(0.0, "Torque", "Setpoint")
	for _, node := range nodes {
		if _, err := server.Add(node); err != nil {
			return nil, err
		}
	}
	s := &Station{plc: server, scan: time.Second, changed: make(chan struct{})}
	server.OnWrite(func(string, any) { s.Scan() })
	return s, nil
}

// On returns a machine on a PLC that has the nodes already, and is polled.
func On(plc PLC) *Station {
	return &Station{plc: plc, scan: 10 * time.Millisecond, changed: make(chan struct{})}
}

// Scan makes the machine look at its nodes at once.
func (s *Station) Scan() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Ask asks whether the machine may work on a part. If ctx ends first, the machine gives up and
// lowers the trigger: it may then repeat the request, or move on to another part.
func (s *Station) Ask(ctx context.Context, part string) (Answer, error) {
	if s.counts {
		return s.askCounting(ctx, part)
	}
	if err := s.await(ctx, level{"AskAck", false}, level{"ReplyReady", false}); err != nil {
		return Answer{}, fmt.Errorf("the last request's signals are still high: %w", err)
	}
	began := time.Now()
	err := s.set(level{"Part", part}, level{"Station", int32(Number)}, level{"Ask", true})
	if err == nil {
		err = s.await(ctx, level{"AskAck", true}, level{"ReplyReady", true}, level{"ReplyPart", part}, level{"ReplyStation", int32(Number)})
	}
	answer := Answer{Took: time.Since(began)}
	if err == nil {
		answer.Approved, err = s.shows(level{"Approved", true})
	}
	return answer, errors.Join(err, s.set(level{"Ask", false}))
}

// Finish hands over a part's record, and returns once it is confirmed or ctx ends.
func (s *Station) Finish(ctx context.Context, part string, torque float64) error {
	if s.counts {
		_, err := s.send(ctx, "Finished", "FinishedAck", level{"Part", part}, level{"Torque", torque})
		return err
	}
	if err := s.await(ctx, level{"FinishedAck", false}); err != nil {
		return fmt.Errorf("the last record's confirm is still high: %w", err)
	}
	err := s.set(level{"Part", part}, level{"Station", int32(Number)}, level{"Torque", torque}, level{"Finished", true})
	if err == nil {
		err = s.await(ctx, level{"FinishedAck", true})
	}
	return errors.Join(err, s.set(level{"Finished", false}))
}

// Work takes one part through the station: it asks, and finishes the part if that is approved.
func (s *Station) Work(ctx context.Context, part string, torque float64) (Answer, error) {
	answer, err := s.Ask(ctx, part)
	if err == nil && answer.Approved {
		err = s.Finish(ctx, part, torque)
	}
	return answer, err
}

// level is a node of the station with a value.
type level struct {
	name  string
	value any
}

func (s *Station) set(levels ...level) error {
	for _, l := range levels {
		if err := s.plc.Set("Station."+l.name, l.value); err != nil {
			return err
		}
	}
	return nil
}

func (s *Station) shows(levels ...level) (bool, error) {
	for _, l := range levels {
		if value, err := s.plc.Get("Station." + l.name); err != nil || value != l.value {
			return false, err
		}
	}
	return true, nil
}

// await looks twice, since a PLC sees all its nodes in one instant and we don't.
func (s *Station) await(ctx context.Context, levels ...level) error {
	for twice := append(levels, levels...); ; {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if ok, err := s.shows(twice...); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-time.After(s.scan):
		}
	}
}
