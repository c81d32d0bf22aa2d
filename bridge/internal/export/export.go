// Package export writes what a spool holds as JSON lines, each a message as the UNS would get it.
package export

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

type line struct {
	State   string            `json:"state"` // waiting, rejected, refused, conflict or unreadable
	Topic   string            `json:"topic,omitempty"`
	Payload json.RawMessage   `json:"payload,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Reason  string            `json:"reason,omitempty"`
	Bytes   []byte            `json:"bytes,omitempty"`
	AsideMS int64             `json:"set_aside_ms,omitempty"`
}

// find returns the reader of the destination of that name. For "" that is the spool's first, whatever
// the configuration has come to say since the bridge last ran.
func find(cfg *config.Config, sp *spool.Spool, name string) (*spool.Reader, config.Destination, error) {
	to, err := cfg.Destination(name)
	if first := sp.Readers()[0]; name == "" && to.Reader() != first {
		return sp.Reader(first), config.Destination{}, nil
	}
	reader := sp.Reader(to.Reader())
	if err == nil && reader == nil {
		err = fmt.Errorf("the bridge hasn't run with the destination %s yet, so that has no backlog", name)
	}
	return reader, to, err
}

// Write gives the backlog of a destination, or of the first for "". It changes nothing in the spool.
func Write(out io.Writer, cfg *config.Config, sp *spool.Spool, destination string) error {
	reader, to, err := find(cfg, sp, destination)
	if err != nil {
		return err
	}
	selects := deliver.Selector(to, sp)
	buffered := bufio.NewWriterSize(out, 64<<10)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	err = reader.Export(func(e spool.Exported) error {
		l := line{State: "waiting"}
		if e.Rejected {
			l = line{State: "rejected", Reason: e.Reason, AsideMS: e.Time}
		}
		switch {
		case e.Value != nil && !selects(e.Value.Topic, &e.Topic):
			return nil
		case e.Value != nil:
			var m uns.Outgoing
			deliver.SetValue(&m, &e.Topic, e.Value, false)
			return encoder.Encode(l.with(&m))
		case e.Message != nil:
			return encoder.Encode(l.with(deliver.Exchanged(*e.Message)))
		case e.Gap != nil:
			for m := range deliver.Announcements(cfg, unsent(*e.Gap)) {
				if err := encoder.Encode(l.with(m)); err != nil {
					return err
				}
			}
			return nil
		}
		return encoder.Encode(setAside(e))
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// setAside names a message from the UNS beside its bytes.
func setAside(e spool.Exported) line {
	a, _ := journal.ParseAside(e.Unreadable)
	l := line{State: cmp.Or(a.Result, journal.Unreadable), Topic: a.Topic, Reason: a.Reason, Bytes: e.Unreadable, AsideMS: e.Time}
	if a.Key != "" {
		l.Headers = map[string]string{uns.HeaderIdempotencyKey: a.Key}
	}
	if json.Valid(a.Payload) {
		l.Payload = a.Payload
	}
	return l
}

// unsent gives a gap that has no timestamp yet the end of its span, so that two exports agree.
func unsent(gap spool.Gap) spool.Gap {
	if gap.Time == 0 {
		gap.Time = gap.Until
	}
	return gap
}

func (l line) with(m *uns.Outgoing) line {
	topic, payload, headers := new(uns.Renderer).Render(m)
	l.Topic, l.Payload, l.Headers = string(topic), payload, make(map[string]string, len(headers))
	for _, h := range headers {
		l.Headers[h.Key] = string(h.Value)
	}
	return l
}
