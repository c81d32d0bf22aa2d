// Package message reads and writes the payloads and keys of records, requests, replies and commands.
//
// Values stay the JSON that they came as, so no digit of a number is ever lost. It does no I/O.
package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// The names that have a meaning of their own in a payload.
const (
	Timestamp = "timestamp_ms"
	Refused   = "refused"  // true in a reply that is no answer
	Error     = "error"    // why
	Approved  = "approved" // the one other name of which we know which value means no
	Reason    = "reason"   // why the answer is no
)

// Member is a name with its value.
type Member struct {
	Name string
	JSON json.RawMessage
}

// Object is a JSON object that keeps the order of its members.
type Object []Member

// Stamped returns an object that holds only a timestamp.
func Stamped(ms int64) Object { return Object{{Timestamp, strconv.AppendInt(nil, ms, 10)}} }

// Parse reads an object. It refuses a name that stands twice, since parsers differ on which counts.
func Parse(text []byte) (Object, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, fmt.Errorf("it is not JSON (%w)", err)
	}
	decoder := json.NewDecoder(&compact)
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("it is not a JSON object")
	}
	var object Object
	for seen := map[string]bool{}; decoder.More(); {
		var m Member
		token, err := decoder.Token()
		if m.Name, _ = token.(string); seen[m.Name] {
			return nil, fmt.Errorf("it has the field %.40q twice", m.Name)
		}
		if err := errors.Join(err, decoder.Decode(&m.JSON)); err != nil {
			return nil, err
		}
		seen[m.Name], object = true, append(object, m)
	}
	return object, nil
}

// Get returns a member's value, or nil if it is missing or null.
func (o Object) Get(name string) json.RawMessage {
	for _, m := range o {
		if m.Name == name && string(m.JSON) != "null" {
			return m.JSON
		}
	}
	return nil
}

// JSON encodes the object.
func (o Object) JSON() []byte {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, Quote(m.Name)...), ':'), m.JSON...)
	}
	return append(text, '}')
}

// Quote returns text as a JSON string.
func Quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// Text returns a string's content, and any other value as it is written.
func Text(value json.RawMessage) string {
	var text string
	if !bytes.HasPrefix(value, []byte{'"'}) || json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
