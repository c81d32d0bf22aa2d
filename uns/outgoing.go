package uns

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind says what an outgoing message is.
type Kind uint8

// The kinds of messages.
const (
	KindValue Kind = iota
	KindQuality
	KindStatus
	KindEvent
	KindGap
	KindHeartbeat
	KindExchange // a record, request, reply or outcome
)

// Outgoing is a message on its way to a Destination, in no protocol's form yet.
type Outgoing struct {
	Topic Topic
	Kind  Kind
	// What the topic's messages have in common. Any may be empty.
	Source, Node, Type, Unit, Description string

	Time     int64    // of a Value, in milliseconds
	Original int64    // the server's time of a Value; Time if it wasn't shifted
	Value    []byte   // a JSON number, Boolean or string, unless Payload is set
	Payload  []byte   // the whole payload, of a message that is no plain value
	Headers  []Header // those that vary from message to message, apart from what the other fields say
	Epoch    uint32   // with Count, the HeaderPosition
	Count    uint64   // 0 for a message that isn't numbered
	Late     bool     // adds HeaderLate
	Copy     bool     // adds HeaderCopy
}

// A Renderer gives outgoing messages the topic, payload and headers of docs/messages.md. The zero
// value is ready for use, and allocates nothing once its buffers have grown.
//
// Every header is UTF-8. After a single one that isn't, UMH's topic browser shows nothing more.
type Renderer struct {
	text    []byte
	headers []Header
}

// Render returns the parts of m, which last until the next call and as long as m's own bytes.
func (r *Renderer) Render(m *Outgoing) (topic, payload []byte, headers []Header) {
	r.text, r.headers = r.text[:0], r.headers[:0]
	topic, payload = r.keep(m.Topic.Append(r.text)), m.Payload
	if m.Source != "" {
		r.add("bridged_by", r.keep(append(append(r.text, "uabridge_"...), m.Source...)))
	}
	r.addText("location_path", m.Topic.Location)
	r.addText("data_contract", m.Topic.Contract)
	r.addText("tag_name", m.Topic.Name)
	r.addText("opcua_attr_nodeid", m.Node)
	r.addText("opcua_attr_datatype", m.Type)
	r.addText("engineering_unit", m.Unit)
	r.addText("description", m.Description)
	for _, h := range m.Headers {
		if h.Key == HeaderOriginalBytes {
			h.Value = r.keep(base64.StdEncoding.AppendEncode(r.text, h.Value))
		}
		r.add(h.Key, h.Value)
	}
	if m.Count > 0 {
		r.add(HeaderPosition, r.keep(AppendPosition(r.text, m.Epoch, m.Count)))
	}
	if m.Original != m.Time {
		r.add(HeaderOriginalTimestamp, r.keep(strconv.AppendInt(r.text, m.Original, 10)))
	}
	if m.Late {
		r.addText(HeaderLate, "true")
	}
	if m.Copy {
		r.addText(HeaderCopy, "true")
	}
	if payload == nil {
		payload = r.keep(AppendValue(r.text, m.Time, m.Value))
	}
	return topic, payload, r.headers
}

// keep takes r.text with something appended, and returns what that was.
func (r *Renderer) keep(longer []byte) []byte {
	added := longer[len(r.text):]
	r.text = longer
	return added
}

func (r *Renderer) add(key string, value []byte) { r.headers = append(r.headers, Header{key, value}) }

func (r *Renderer) addText(key, value string) {
	if !utf8.ValidString(value) {
		value = strings.ToValidUTF8(value, "\uFFFD")
	}
	if value != "" {
		r.add(key, r.keep(append(r.text, value...)))
	}
}
