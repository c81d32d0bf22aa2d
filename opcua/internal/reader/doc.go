// Package reader turns the bytes of OPC UA notifications and Read responses into JSON values,
// without reflection and without an allocation for each value.
//
// One bad value costs that value alone wherever the encoding shows where it ends. Whatever the
// bytes claim, time and memory are bounded by their length and by the limits below.
//
// The package does no I/O and knows nothing of tags or topics. It asks its [Types] for the layout
// of structures. The encoding is that of OPC UA Part 6, section 5.2.
package reader

import (
	"errors"
	"fmt"
)

const (
	// MaxDepth bounds how deeply variants, structures and the dimensions of a matrix nest.
	MaxDepth = 100
	// MaxValueSize bounds what one value may grow to: its JSON, and for each leaf its path and valueCost.
	MaxValueSize = 32 << 20
	// MaxMessageSize bounds the same for all the values and events of one message.
	MaxMessageSize = 96 << 20

	partSize      = 4 << 20   // of what DecodeParts hands over at a time
	chunkSize     = 256 << 10 // of the JSON of many values
	valueCost     = 128       // about the size of a Value
	structureCost = 16        // an empty structure takes no bytes to send, but time to visit
)

var (
	errShort      = errors.New("the bytes end too early")
	errDeep       = fmt.Errorf("it nests more than %d levels deep", MaxDepth)
	errLarge      = fmt.Errorf("it grows past %d MiB for a value or %d MiB for a message", MaxValueSize>>20, MaxMessageSize>>20)
	errDimensions = errors.New("a matrix's dimensions don't match its length")
	errLeftOver   = errors.New("bytes are left over")
)
