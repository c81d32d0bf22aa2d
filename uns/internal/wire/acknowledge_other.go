//go:build !linux

package wire

import "net"

// AcknowledgeNow does nothing here: only Linux has TCP_QUICKACK.
func AcknowledgeNow(net.Conn) {}
