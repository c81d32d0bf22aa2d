package store

import (
	"encoding/binary"
	"hash/crc32"
)

// Pebble's logs and manifests are records cut into chunks that don't cross a
// block. A chunk is a checksum (4 bytes), a length (2), a type (1), in a
// recyclable log the log's number (4), in all but format 1's first log the
// synced offset (8), and its part of the record.
const (
	blockSize   = 32 << 10
	plainHeader = 7
	maxHeader   = 19
)

var headerSizes = [...]int{plainHeader, 11, maxHeader}

// Chunk types. With each longer header, they are higher by four.
const (
	wholeChunk = iota + 1
	firstChunk
	middleChunk
	lastChunk
)

type chunk struct {
	kind    byte
	plain   bool
	payload []byte
	end     int
}

// chunkAt returns the valid chunk that starts at an offset, if one does. What
// a recycled log still holds of its former life has another number.
func chunkAt(data []byte, at int, number uint32, allowPlain bool) (chunk, bool) {
	block := data[at:min(len(data), at-at%blockSize+blockSize)]
	if len(block) < plainHeader || block[6] < wholeChunk || int(block[6]) > len(headerSizes)*lastChunk {
		return chunk{}, false
	}
	c := chunk{kind: (block[6]-1)%lastChunk + 1, plain: block[6] <= lastChunk}
	header := headerSizes[(block[6]-1)/lastChunk]
	size := header + int(binary.LittleEndian.Uint16(block[4:]))
	if size > len(block) || c.plain && !allowPlain || !c.plain && binary.LittleEndian.Uint32(block[7:]) != number {
		return chunk{}, false
	}
	sum := crc32.Checksum(block[6:size], castagnoli)
	c.payload, c.end = block[header:size], at+size
	return c, binary.LittleEndian.Uint32(block) == (sum>>15|sum<<17)+0xa282ead8
}

// recordFile is what can be read of a log or a manifest.
type recordFile struct {
	records [][]byte
	end     int  // the offset after the last whole record
	holed   bool // a whole record follows one that isn't
}

// readRecords reads on past damage, where Pebble's reader stops.
func readRecords(data []byte, number uint32) recordFile {
	var (
		file           recordFile
		record         []byte
		inside, broken bool
	)
	_, recyclable := chunkAt(data, 0, number, false)
	for at := 0; at < len(data); {
		c, ok := chunkAt(data, at, number, !recyclable)
		if !ok {
			if padding := blockSize-at%blockSize < maxHeader; !padding {
				inside, broken = false, true
			}
			at++
			continue
		}
		at, recyclable = c.end, !c.plain
		starts := c.kind == wholeChunk || c.kind == firstChunk
		broken = broken || starts == inside
		if starts {
			record, inside = nil, true
		}
		if !inside {
			continue
		}
		record = append(record, c.payload...)
		if c.kind == wholeChunk || c.kind == lastChunk {
			file.records, file.end, file.holed = append(file.records, record), at, broken
			inside = false
		}
	}
	return file
}
