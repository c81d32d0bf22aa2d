package mqttlink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// An Outcome says how far a Publish got.
type Outcome struct {
	Done    int        // the leading packets that need no more answer
	Refused []*Refusal // among those, by rising Index
}

// Publish sends packets in order, and returns when the broker has answered them. It sends no more
// after a refusal that isn't Final. One at QoS 0 is done once it is written, which proves nothing.
// The Outcome holds also when there is an error.
func (c *Conn) Publish(ctx context.Context, p *Packets) (Outcome, error) {
	if err := c.turn.Take(ctx); err != nil {
		return Outcome{}, err
	}
	defer c.turn.Leave()
	// The kernel accepts a round long before a thin link has carried it.
	defer c.watch(ctx, Patience+4*c.link.Duration(min(p.Size(), c.link.RoundBytes())))()
	began, w := time.Now(), window{conn: c, packets: p}
	err := w.run()
	c.link.noteRound(p.end(w.sent), began, err == nil)
	if err != nil {
		err = c.fail(err)
		w.blame(err)
	}
	w.Refused = slices.DeleteFunc(w.Refused, func(r *Refusal) bool { return r.Index >= w.Done })
	slices.SortFunc(w.Refused, func(a, b *Refusal) int { return a.Index - b.Index })
	return w.Outcome, err
}

// A window is one Publish under way.
type window struct {
	Outcome
	conn    *Conn
	packets *Packets
	sent    int  // packets
	out     int  // of those, the ones that wait for a PUBACK
	held    bool // by a refusal
}

func (w *window) run() error {
	for {
		if err := w.fill(); err != nil {
			w.drain()
			return err
		}
		if w.out == 0 {
			return nil
		}
		for first := true; w.out > 0 && (first || len(w.conn.answers) > 0); first = false {
			if a, ok := <-w.conn.answers; !ok || !w.take(a) {
				return errProtocol // unless the connection has ended for another reason
			}
		}
	}
}

// drain takes the last answers of a connection that broke, which may say why.
func (w *window) drain() {
	giveUp := time.After(time.Second)
	for {
		select {
		case a, ok := <-w.conn.answers:
			if !ok || !w.take(a) {
				return
			}
		case <-giveUp:
			return
		}
	}
}

// fill writes as many packets as the window has room for.
func (w *window) fill() error {
	p, from := w.packets, w.sent
	write := func(until int) (err error) {
		if from < until {
			_, err = w.conn.stream.Write(p.bytes[p.end(from):p.end(until)])
		}
		from = w.sent
		return err
	}
	for w.sent < p.Len() && !w.held && w.out < w.conn.Window && (w.out == 0 || p.singly == 0) {
		index, next := w.sent, &p.list[w.sent]
		w.sent++
		if !w.conn.Retains {
			p.bytes[next.start] &^= byte(Retained)
		}
		if size := p.end(w.sent) - next.start; size > w.conn.MaxPacket || next.unfit {
			w.refuse(index, codeTooLarge, fmt.Sprintf("it has %d bytes, and the broker takes %d", size, w.conn.MaxPacket))
			next.answered = true
			if err := write(index); err != nil {
				return err
			}
		} else if next.answered = next.id == 0; !next.answered {
			w.out++
		}
	}
	err := write(w.sent)
	w.advance()
	return err
}

// take reports whether a is an answer to a packet that is out.
func (w *window) take(a answer) bool {
	index := w.Done + (int(a.id)-int(idOf(w.Done))+math.MaxUint16)%math.MaxUint16
	if a.kind != packets.PUBACK || index >= w.sent || w.packets.list[index].answered {
		return false
	}
	w.packets.list[index].answered = true
	w.packets.singly = max(w.packets.singly-1, 0)
	w.out--
	if a.code >= firstFailure {
		w.refuse(index, a.code, a.text)
	}
	w.advance()
	return true
}

func (w *window) advance() {
	for w.Done < w.sent && w.packets.list[w.Done].answered {
		w.Done++
	}
}

func (w *window) refuse(index int, code byte, text string) {
	r := &Refusal{Of: "a message on " + w.packets.topic(index), Index: index, Code: code, Text: text}
	if w.Refused = append(w.Refused, r); !r.Final() {
		w.held, w.packets.singly = true, w.conn.Window
	}
}

// blame finds the packet over which a broker hung up: at once if it went alone, or else in the next rounds.
func (w *window) blame(err error) {
	switch r, ok := errors.AsType[*Refusal](err); {
	case !ok || !r.Final() || w.out == 0:
	case w.out == 1:
		w.refuse(w.Done, r.Code, r.Text)
		w.Done++
	default:
		w.packets.singly = w.out
	}
}
