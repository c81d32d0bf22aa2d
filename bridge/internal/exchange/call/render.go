package call

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
)

// request is what is posted for one message.
type request struct {
	header http.Header
	body   []byte
}

// render fails if the message lacks a field that the call names.
func render(c config.Call, d delivery) (r request, err error) {
	r = request{body: d.Payload, header: http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"uabridge"},
		"Idempotency-Key": {d.key}, "UNS-Topic": {headerText(d.Topic)},
	}}
	if c.Authorization != "" {
		r.header.Set("Authorization", c.Authorization)
	}
	for _, h := range c.Headers {
		text, err := d.fill(h.Value, func(_ config.Piece, value []byte) string { return headerText(message.Text(value)) })
		if err != nil {
			return r, fmt.Errorf("%w, for the header %s", err, h.Name)
		}
		r.header.Set(h.Name, string(text))
	}
	if c.Body != nil {
		if r.body, err = d.fill(c.Body, bodyText); err != nil {
			return r, fmt.Errorf("%w, for the call's body", err)
		}
	}
	return r, nil
}

// fill looks at a field's value only to spell it, so nothing in it can have a meaning.
func (d delivery) fill(t config.Template, spell func(config.Piece, []byte) string) (text []byte, err error) {
	for _, piece := range t {
		value := d.fields.Get(piece.Field)
		switch {
		case piece.Field == "":
			text = append(text, piece.Text...)
			continue
		case value != nil:
		case d.fields.Has(piece.Field):
			value = []byte("null")
		case piece.Field == config.LocationField:
			value = message.Quote(d.location)
		default:
			return nil, fmt.Errorf("the message has no field %s", piece.Field)
		}
		text = append(text, spell(piece, value)...)
	}
	return text, nil
}

func bodyText(piece config.Piece, value []byte) string {
	if !piece.InText {
		return string(value)
	}
	quoted := message.Quote(message.Text(value))
	return string(quoted[1 : len(quoted)-1])
}

// headerText writes the control characters, which no header can carry, as in a URL.
func headerText(text string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b == 0x7f {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
