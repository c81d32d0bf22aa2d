package channel

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
)

const (
	writeTimeout = 30 * time.Second
	lastWords    = time.Second // how long a failing or closing connection is waited for
)

// envelope is how the chunks of one message are wrapped.
type envelope struct {
	sealer
	header []byte // the clear part, with the chunk's type and size still to be filled in
}

func newEnvelope(kind string, channelID uint32, security []byte, s sealer) envelope {
	header := append([]byte(kind), uacp.ChunkTypeFinal, 0, 0, 0, 0)
	header = binary.LittleEndian.AppendUint32(header, channelID)
	return envelope{s, append(header, security...)}
}

// encode gives a request its header and returns the message's body.
func encode(request ua.Request, id uint32, session *ua.NodeID, timeout time.Duration) ([]byte, error) {
	if session == nil {
		session = ua.NewTwoByteNodeID(0)
	}
	request.SetHeader(&ua.RequestHeader{
		AuthenticationToken: session,
		Timestamp:           time.Now(),
		RequestHandle:       id,
		TimeoutHint:         uint32(min(timeout, 24*time.Hour).Milliseconds()),
	})
	body := ua.NewBuffer(nil)
	body.WriteStruct(ua.NewFourByteNodeID(0, ua.ServiceTypeID(request)))
	body.WriteStruct(request)
	if err := body.Error(); err != nil {
		return nil, fmt.Errorf("encode %T: %w", request, err)
	}
	return body.Bytes(), nil
}

// takeTurn waits until no other sender is writing.
func (c *Channel) takeTurn(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-c.done:
		return c.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Channel) endTurn() { <-c.turn }

// send writes one message, in the caller's turn. Unless it returns an error, the waiter gets
// exactly one reply.
func (c *Channel) send(ctx context.Context, e envelope, id uint32, body []byte, w waiter) error {
	room := e.room(int(c.limits.chunkSize), len(e.header)) - sequenceHeaderSize
	if string(e.header[:3]) == "OPN" && len(body) > room { // only a MSG may have several chunks
		return fmt.Errorf("our certificate doesn't fit the server's buffer of %d bytes", c.limits.chunkSize)
	}
	if err := c.checkSize(len(body), room); err != nil {
		return err
	}
	if err := c.expect(id, w); err != nil {
		return err
	}
	// Half a message can't be taken back, so a caller that gives up ends only a write that is stuck.
	_ = c.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetWriteDeadline(time.Now().Add(lastWords)) })()
	if err := c.writeChunks(e, id, body, room); err != nil {
		// The reader may be about to find the server's reason for hanging up.
		select {
		case <-c.done:
		case <-time.After(lastWords):
			c.fail(connectionError(err))
		}
	}
	return nil
}

func (c *Channel) checkSize(size, room int) error {
	for _, limit := range []int64{c.limits.messageSize, c.limits.chunkCount * int64(room), c.requestLimit.Load()} {
		if limit > 0 && int64(size) > limit {
			return &fault{ua.StatusBadRequestTooLarge, fmt.Sprintf("%d bytes, and the server takes %d", size, limit)}
		}
	}
	return nil
}

func (c *Channel) writeChunks(e envelope, id uint32, body []byte, room int) error {
	left := len(body)
	for part := range slices.Chunk(body, room) {
		c.sequence++ // wrapping from the largest number to 0 is within Part 6's rule
		chunk := append(c.scratch[:0], e.header...)
		chunk = binary.LittleEndian.AppendUint32(chunk, c.sequence)
		chunk = binary.LittleEndian.AppendUint32(chunk, id)
		chunk = append(chunk, part...)
		left -= len(part)
		if left > 0 {
			chunk[3] = uacp.ChunkTypeIntermediate
		}
		chunk, err := e.seal(chunk, len(e.header))
		if err != nil {
			return err
		}
		c.scratch = chunk
		if _, err := c.conn.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
