package reverse

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/gopcua/opcua/uacp"
)

const (
	helloTimeout = 10 * time.Second
	headerSize   = 8
	maxHelloSize = headerSize + 2*(4+4096) // two strings, as long as Part 6 lets them be
)

var errNoHello = errors.New("not a ReverseHello")

// readHello reads a ReverseHello, and nothing after it.
func readHello(conn net.Conn) (uri, url string, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(helloTimeout)); err != nil {
		return "", "", err
	}
	var header [headerSize]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return "", "", err
	}
	size := binary.LittleEndian.Uint32(header[4:])
	if string(header[:4]) != "RHEF" || size < headerSize || size > maxHelloSize {
		return "", "", errNoHello
	}
	body := make([]byte, size-headerSize)
	if _, err := io.ReadFull(conn, body); err != nil {
		return "", "", err
	}
	var hello uacp.ReverseHello
	if _, err := hello.Decode(body); err != nil {
		return "", "", err
	}
	return hello.ServerURI, hello.EndpointURL, conn.SetReadDeadline(time.Time{})
}
