package channel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"

	"github.com/uabridge/uabridge/opcua/internal/guard"
)

const (
	channelHeaderSize   = headerSize + 4        // and the channel's id
	symmetricHeaderSize = channelHeaderSize + 4 // and the token's id
	sequenceHeaderSize  = 8                     // the sequence number and the request's id
)

// message is a whole response, or the reason why a request gets none.
type message struct {
	request uint32
	Reply
}

// receiver turns the server's chunks into messages. One goroutine owns it.
type receiver struct {
	in         io.Reader
	policy     string
	asymmetric sealer
	tempDir    string
	tokens     []*token // those that the server may still use, oldest first

	started  bool
	sequence uint32 // of the last chunk, once started

	// The message whose last chunk is still to come. Past the limits, only its size is counted.
	request uint32
	parts   [][]byte
	spill   *spill // has the parts instead, past fileAbove
	chunks  int64
	size    int64
}

// next returns the next whole message. After an error the stream is of no more use.
func (r *receiver) next() (message, error) {
	for {
		chunk, err := readChunk(r.in)
		if err != nil {
			return message{}, err
		}
		content, err := r.open(chunk)
		if err != nil {
			return message{}, err
		}
		if err := r.checkSequence(binary.LittleEndian.Uint32(content)); err != nil {
			return message{}, err
		}
		request, body := binary.LittleEndian.Uint32(content[4:]), content[sequenceHeaderSize:]
		if r.chunks > 0 && request != r.request {
			return message{}, errors.New("the server mixed the chunks of two responses")
		}
		switch chunk[3] {
		case uacp.ChunkTypeIntermediate:
			r.add(request, body)
		case uacp.ChunkTypeFinal:
			r.add(request, body)
			return message{request, r.finish()}, nil
		case uacp.ChunkTypeAbort:
			r.reset()
			status, reason := parseReason(body)
			return message{request, Reply{Err: &fault{status | ua.StatusBad, reason}}}, nil
		default:
			return message{}, fmt.Errorf("the server sent a chunk of the unknown type %q", chunk[3])
		}
	}
}

func (r *receiver) open(chunk []byte) ([]byte, error) {
	if len(chunk) < symmetricHeaderSize {
		return nil, errors.New("the server sent a chunk without its headers")
	}
	channelID := binary.LittleEndian.Uint32(chunk[headerSize:])
	if len(r.tokens) > 0 && channelID != r.tokens[0].channelID {
		return nil, fmt.Errorf("the server sent a chunk for channel %d on channel %d", channelID, r.tokens[0].channelID)
	}
	switch string(chunk[:3]) {
	case "MSG":
		return r.openSymmetric(chunk)
	case "OPN":
		return r.openAsymmetric(chunk)
	default:
		return nil, fmt.Errorf("the server sent %q on an open connection", chunk[:3])
	}
}

// openAsymmetric ignores the certificate in the chunk: the signature must be by the key that the
// caller trusts.
func (r *receiver) openAsymmetric(chunk []byte) ([]byte, error) {
	if chunk[3] != uacp.ChunkTypeFinal {
		return nil, errors.New("the server split or aborted its answer to OpenSecureChannel")
	}
	var header uasc.AsymmetricSecurityHeader
	if err := guard.Decode(chunk[channelHeaderSize:], &header); err != nil {
		return nil, fmt.Errorf("the server's security header can't be read: %w", err)
	}
	if header.SecurityPolicyURI != r.policy {
		return nil, fmt.Errorf("the server answered with the security policy %.100q, not the one asked for",
			header.SecurityPolicyURI)
	}
	return r.asymmetric.open(chunk, channelHeaderSize+header.Len())
}

func (r *receiver) openSymmetric(chunk []byte) ([]byte, error) {
	id := binary.LittleEndian.Uint32(chunk[channelHeaderSize:])
	first := slices.IndexFunc(r.tokens, func(t *token) bool { return t.id == id })
	if first < 0 {
		return nil, fmt.Errorf("the server used the security token %d, which is unknown or has expired", id)
	}
	r.tokens = r.tokens[first:] // a server never goes back to an older token
	return r.tokens[0].open(chunk, symmetricHeaderSize)
}

// accept adds a token, and drops those that it replaces or that have run out.
func (r *receiver) accept(fresh *token) {
	r.tokens = slices.DeleteFunc(r.tokens, func(t *token) bool {
		return t.id == fresh.id || time.Since(t.issued) > t.lifetime+t.lifetime/4
	})
	r.tokens = append(r.tokens, fresh)
}

// checkSequence refuses a chunk that was replayed, or that follows one that was removed.
func (r *receiver) checkSequence(got uint32) error {
	const margin = 1024 // numbers may wrap this close to the end, to below this
	wrapped := r.sequence > math.MaxUint32-margin && got < margin
	if r.started && got != r.sequence+1 && !wrapped {
		return fmt.Errorf("the server's chunk %d came after chunk %d", got, r.sequence)
	}
	r.started, r.sequence = true, got
	return nil
}

func (r *receiver) add(request uint32, body []byte) {
	r.request = request
	r.chunks++
	r.size += int64(len(body))
	switch {
	case r.tooLarge():
		r.parts = nil
	case r.spill != nil:
		r.spill.add(body)
	case r.size > fileAbove && r.tempDir != "":
		r.spill = newSpill(r.tempDir)
		r.spill.add(append(r.parts, body)...)
		r.parts = nil
	default:
		r.parts = append(r.parts, body)
	}
}

func (r *receiver) maxSize() int64 {
	if r.tempDir != "" {
		return maxFileSize
	}
	return MaxMessageSize
}

func (r *receiver) tooLarge() bool { return r.size > r.maxSize() || r.chunks > r.maxSize()/smallChunk }

func tooLarge(size, limit int64) error {
	return &fault{ua.StatusBadResponseTooLarge, fmt.Sprintf(
		"the server sent %d bytes; the limits are %d MiB and %d chunks", size, limit>>20, limit/smallChunk)}
}

func (r *receiver) finish() (reply Reply) {
	defer r.reset()
	switch {
	case r.tooLarge():
		return Reply{Err: tooLarge(r.size, r.maxSize())}
	case r.spill != nil:
		reply = r.spill.finish(r.size)
	case len(r.parts) > 1:
		reply.Body = bytes.Join(r.parts, nil)
	default:
		reply.Body = r.parts[0]
	}
	if reply.Err == nil {
		if err := serviceResult(reply.Body); err != nil {
			return Reply{Err: err}
		}
	}
	return reply
}

func (r *receiver) reset() {
	clear(r.parts)
	r.spill.close()
	r.parts, r.spill, r.chunks, r.size = r.parts[:0], nil, 0, 0
}
