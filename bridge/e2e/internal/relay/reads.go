package relay

import (
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

// A Read is one of the values of a plant's variables, with their timestamps.
type Read struct {
	Asked, Answered time.Time
	Values          []float64
}

// Reads returns those that were answered.
func (r *Relay) Reads() []Read {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.reads)
}

// noteRead takes a connection's requests and responses. asked has its open reads, by request id.
func (r *Relay) noteRead(asked map[uint32]time.Time, id uint32, service any) {
	switch message := service.(type) {
	case *ua.ReadRequest:
		other := func(node *ua.ReadValueID) bool {
			return node.AttributeID != ua.AttributeIDValue || node.NodeID.Namespace() == 0
		}
		if message.TimestampsToReturn == ua.TimestampsToReturnBoth && !slices.ContainsFunc(message.NodesToRead, other) {
			asked[id] = time.Now()
			r.noteToken(message.RequestHeader.AuthenticationToken)
		}
	case *ua.ReadResponse:
		read := Read{Asked: asked[id], Answered: time.Now()}
		if delete(asked, id); read.Asked.IsZero() {
			return
		}
		for _, result := range message.Results {
			if result.Value != nil {
				read.Values = append(read.Values, result.Value.Float())
			}
		}
		r.reads = append(r.reads, read)
	}
}
