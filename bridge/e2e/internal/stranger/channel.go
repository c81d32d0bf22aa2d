package stranger

import (
	"context"
	"fmt"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
)

// A channel has no security and one request at a time, whose answer is one chunk. gopcua's own
// expires by the server's clock, which a test may have set years back.
type channel struct {
	conn      *uacp.Conn
	id, token uint32
	sequence  uint32
}

const patience = time.Minute

func openChannel(ctx context.Context, endpoint string) (*channel, error) {
	conn, err := uacp.Dial(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	c, security := &channel{conn: conn}, ua.NewBuffer(nil)
	security.WriteString(ua.SecurityPolicyURINone)
	security.WriteByteString(nil)
	security.WriteByteString(nil)
	request := &ua.OpenSecureChannelRequest{SecurityMode: ua.MessageSecurityModeNone, RequestedLifetime: 3_600_000}
	opened, err := exchange[*ua.OpenSecureChannelResponse](c, "OPNF", security.Bytes(), nil, request)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c.id, c.token = opened.SecurityToken.ChannelID, opened.SecurityToken.TokenID
	return c, nil
}

func ask[R ua.Response](c *Client, request ua.Request) (R, error) {
	security := ua.NewBuffer(nil)
	security.WriteUint32(c.channel.token)
	return exchange[R](c.channel, "MSGF", security.Bytes(), c.token, request)
}

// exchange relies on the answer's security header being as long as the request's.
func exchange[R ua.Response](c *channel, kind string, security []byte, session *ua.NodeID, request ua.Request) (response R, err error) {
	if session == nil {
		session = ua.NewTwoByteNodeID(0)
	}
	c.sequence++
	request.SetHeader(&ua.RequestHeader{AuthenticationToken: session, Timestamp: time.Now(), RequestHandle: c.sequence})
	rest := ua.NewBuffer(nil)
	rest.WriteUint32(c.id)
	rest.Write(security)
	rest.WriteUint32(c.sequence)
	rest.WriteUint32(c.sequence) // as the request's id
	bodyAt := 8 + len(rest.Bytes())
	rest.WriteStruct(ua.NewFourByteExpandedNodeID(0, ua.ServiceTypeID(request)))
	rest.WriteStruct(request)
	chunk := ua.NewBuffer([]byte(kind))
	chunk.WriteUint32(uint32(8 + len(rest.Bytes())))
	chunk.Write(rest.Bytes())

	_ = c.conn.SetDeadline(time.Now().Add(patience)) // Writing fails where this does.
	var answer []byte
	var service any
	if _, err = c.conn.Write(chunk.Bytes()); err == nil {
		answer, err = c.conn.Receive()
	}
	if err == nil {
		_, service, err = ua.DecodeService(answer[bodyAt:])
	}
	if answered, ok := service.(ua.Response); err == nil && ok && answered.Header().ServiceResult != ua.StatusOK {
		err = answered.Header().ServiceResult
	}
	response, expected := service.(R)
	if err != nil || !expected {
		return response, fmt.Errorf("the other client's %T got %T: %w", request, service, err)
	}
	return response, nil
}
