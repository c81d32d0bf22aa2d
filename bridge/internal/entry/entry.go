// Package entry is the form in which the bridge keeps a value in the spool. It is part of the data
// folder's format.
//
// An entry's Data is a JSON number, Boolean or string, or an event's whole payload. Where headers
// vary from value to value, a zero byte follows, and then for each its Extra, its length and its bytes.
package entry

import (
	"bytes"
	"encoding/binary"

	"github.com/uabridge/uabridge/uns"
)

// Extra is a header that only some values have.
type Extra byte

// The numbers are on disk.
const (
	Status Extra = iota
	OriginalBytes
	Opaque
	Key
	Late
	Copy
	Backfilled
)

var extraNames = [...]string{"_status", uns.HeaderOriginalBytes, "_opaque", uns.HeaderIdempotencyKey, uns.HeaderLate, uns.HeaderCopy, uns.HeaderBackfilled}

// String returns the header's name.
func (e Extra) String() string { return extraNames[e] }

// AppendExtra adds a header to data, which must begin with the JSON.
func AppendExtra(data []byte, extra Extra, value []byte) []byte {
	if bytes.IndexByte(data, 0) < 0 {
		data = append(data, 0)
	}
	return append(binary.AppendUvarint(append(data, byte(extra)), uint64(len(value))), value...)
}

// Split returns the JSON of data, and appends its headers to dst.
func Split(data []byte, dst []uns.Header) (json []byte, headers []uns.Header) {
	end := bytes.IndexByte(data, 0)
	if end < 0 {
		return data, dst
	}
	for rest := data[end+1:]; len(rest) > 0 && int(rest[0]) < len(extraNames); {
		header := uns.Header{Key: extraNames[rest[0]]}
		header.Value, rest = cut(rest[1:])
		dst = append(dst, header)
	}
	return data[:end], dst
}

// cut takes bytes that follow their length. The spool may hand out just the start of an entry.
func cut(data []byte) (field, rest []byte) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n : n+int(length)], data[n+int(length):]
}
