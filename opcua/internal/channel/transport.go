package channel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/gopcua/opcua/uacp"
)

const (
	// MaxMessageSize is the largest response that a channel takes into memory.
	MaxMessageSize = 32 << 20

	maxChunkSize = 65535
	minChunkSize = 1024 // the least that Part 6 lets any server offer
	smallChunk   = 4096 // half that of a small server, for the most chunks that a response may have
	headerSize   = 8    // the type, the flag for the last chunk, and the size
)

// limits is what the server takes from us. Zero means no limit.
type limits struct{ chunkSize, chunkCount, messageSize int64 }

// hello agrees on sizes with the server.
func hello(in io.Reader, out io.Writer, url string, maxSize int64) (limits, error) {
	body, err := (&uacp.Hello{
		ReceiveBufSize: maxChunkSize,
		SendBufSize:    maxChunkSize,
		MaxMessageSize: uint32(maxSize),
		MaxChunkCount:  uint32(maxSize / smallChunk),
		EndpointURL:    url,
	}).Encode()
	if err != nil {
		return limits{}, err
	}
	message := binary.LittleEndian.AppendUint32([]byte("HELF"), uint32(headerSize+len(body)))
	if _, err := out.Write(append(message, body...)); err != nil {
		return limits{}, connectionError(err)
	}
	answer, err := readChunk(in)
	if err != nil {
		return limits{}, err
	}
	var ack uacp.Acknowledge
	if _, err := ack.Decode(answer[headerSize:]); err != nil || string(answer[:3]) != "ACK" {
		return limits{}, ErrNotOPCUA
	}
	if ack.ReceiveBufSize < minChunkSize {
		return limits{}, fmt.Errorf("the server takes only %d bytes at a time, too few for OPC UA", ack.ReceiveBufSize)
	}
	return limits{
		chunkSize:   int64(min(ack.ReceiveBufSize, maxChunkSize)),
		chunkCount:  int64(ack.MaxChunkCount),
		messageSize: int64(ack.MaxMessageSize),
	}, nil
}

// readChunk returns the next chunk with its header, in memory of its own. An Error message comes
// back as a *Refusal.
func readChunk(in io.Reader) ([]byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, connectionError(err)
	}
	switch string(header[:3]) {
	case "MSG", "OPN", "ACK", "ERR":
	case "CLO":
		return nil, ErrDropped
	default:
		return nil, fmt.Errorf("%w: it starts with %q", ErrNotOPCUA, string(header[:]))
	}
	size := binary.LittleEndian.Uint32(header[4:])
	if size < headerSize || size > maxChunkSize {
		return nil, fmt.Errorf("the server sent a chunk of %d bytes; the agreed limit is %d", size, maxChunkSize)
	}
	chunk := make([]byte, size)
	copy(chunk, header[:])
	if _, err := io.ReadFull(in, chunk[headerSize:]); err != nil {
		return nil, connectionError(err)
	}
	if string(header[:3]) == "ERR" {
		status, reason := parseReason(chunk[headerSize:])
		return nil, &Refusal{status, reason}
	}
	return chunk, nil
}

// connectionError gives the many ways of hanging up one name.
func connectionError(err error) error {
	for _, hungUp := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, hungUp) {
			return ErrDropped
		}
	}
	if errors.Is(err, net.ErrClosed) {
		return ErrClosed
	}
	return fmt.Errorf("the connection failed: %w", err)
}
