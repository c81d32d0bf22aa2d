package cable

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"time"
)

// ReverseHello returns the message with which an OPC UA server begins a call to its client.
func ReverseHello(uri, url string) []byte {
	message := binary.LittleEndian.AppendUint32([]byte("RHEF"), uint32(16+len(uri)+len(url)))
	for _, text := range []string{uri, url} {
		message = append(binary.LittleEndian.AppendUint32(message, uint32(len(text))), text...)
	}
	return message
}

// KeepCalling joins two listeners by one connection at a time, until ctx ends. The client first gets
// hello; without one, it is called only once the server has begun to speak.
func KeepCalling(ctx context.Context, server, client string, hello []byte) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		call(ctx, server, client, hello)
	}
}

func call(ctx context.Context, server, client string, hello []byte) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	dial := func(address string) net.Conn {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn
	}
	from := dial(server)
	if from == nil {
		return
	}
	said := bufio.NewReader(from)
	if hello == nil {
		_, _ = said.Peek(1) // the copy ends on the same error
	}
	to := dial(client)
	if to == nil {
		return
	}
	_, _ = to.Write(hello)
	go func() {
		defer hangUp()
		_, _ = io.Copy(from, to)
	}()
	_, _ = io.Copy(to, said)
}
