package channel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/term"
)

var (
	// ErrClosed ends a channel that our side closed.
	ErrClosed = errors.New("the connection was closed")
	// ErrDropped ends a channel whose server hung up without a word.
	ErrDropped = errors.New("the server closed the connection")
	// ErrNotOPCUA means that the answer to Hello was in another protocol.
	ErrNotOPCUA = errors.New("the answer is not OPC UA")
	// ErrHandshake marks what went wrong after the server's Acknowledge, while opening the channel.
	ErrHandshake = errors.New("open the secure channel")
)

// Refusal is the server's reason for ending, or not opening, a channel.
type Refusal struct {
	Status ua.StatusCode
	Reason string // in the server's words, safe to print
}

func (r *Refusal) Error() string {
	return "the server ended the connection with " + describe(r.Status, r.Reason)
}

// fault is the failure of one request.
type fault struct {
	status ua.StatusCode
	reason string
}

func (f *fault) Error() string { return describe(f.status, f.reason) }
func (f *fault) Unwrap() error { return f.status }

func describe(status ua.StatusCode, reason string) string {
	name := fmt.Sprintf("status 0x%08X", uint32(status))
	known, ok := ua.StatusCodes[status]
	if ok {
		name = strings.TrimPrefix(known.Name, "Status")
	}
	if reason == "" {
		reason = strings.TrimSuffix(known.Text, ".")
	}
	if reason == "" {
		return name
	}
	return name + " (" + reason + ")"
}

// statusAt reads a status code without its info bits, so that it equals ua's constants.
func statusAt(b []byte) ua.StatusCode {
	return ua.StatusCode(binary.LittleEndian.Uint32(b) &^ 0xffff)
}

// parseReason reads the body of an Error message or of an abort chunk. It takes whatever follows
// the reason's length as the reason: a wrong length shouldn't hide the status.
func parseReason(body []byte) (ua.StatusCode, string) {
	const maxReason = 500
	if len(body) < 4 {
		return ua.StatusBadUnexpectedError, ""
	}
	text := body[min(len(body), 8):min(len(body), 8+maxReason)]
	return statusAt(body), term.Safe(strings.TrimSpace(string(text)))
}

// serviceResult returns the failure, if any, that a response's header reports.
func serviceResult(body []byte) error {
	// A response's type is a numeric node id, in one of three widths.
	widths := [...]int{ua.NodeIDTypeTwoByte: 2, ua.NodeIDTypeFourByte: 4, ua.NodeIDTypeNumeric: 7}
	const timestampAndHandle = 12
	if len(body) == 0 || int(body[0]) >= len(widths) || len(body) < widths[body[0]]+timestampAndHandle+4 {
		return &fault{ua.StatusBadDecodingError, "the server's response has no header"}
	}
	if status := statusAt(body[widths[body[0]]+timestampAndHandle:]); status&ua.StatusBad != 0 {
		return &fault{status: status}
	}
	return nil
}
