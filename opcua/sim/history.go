package sim

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

// HistoryQuirks are how a server's HistoryRead departs from Part 11. It reads only raw values, forwards.
type HistoryQuirks struct {
	IncludesEnd  bool // a range's end is included, as on node-opcua and asyncua
	NoPoints     bool // a page that isn't the last has no continuation point, as on asyncua
	EmptyForNone bool // a node without history is Good and empty, as on asyncua
	SourceOnly   bool // it refuses to give both timestamps
	MaxValues    int  // in a page, whatever is asked for
	MaxBytes     int  // of a page's values; more is BadResponseTooLarge
}

type history struct {
	limit  int
	values []wire.DataValue // by source time
	past   func(from time.Time) iter.Seq2[time.Time, any]
}

func (n *node) keepHistory(limit int, past func(time.Time) iter.Seq2[time.Time, any]) {
	if n.history = nil; limit > 0 || past != nil {
		n.history = &history{limit: limit, past: past}
		n.history.add(n.value)
	}
}

func (h *history) index(source wire.Time) int {
	at, _ := slices.BinarySearchFunc(h.values, source, func(d wire.DataValue, t wire.Time) int { return cmp.Compare(d.Source, t) })
	return at
}

func (h *history) add(d wire.DataValue) {
	if h != nil {
		h.values = slices.Insert(h.values, h.index(d.Source+1), d)
		h.values = h.values[max(len(h.values)-h.limit, 0):]
	}
}

func (h *history) from(start wire.Time) iter.Seq[wire.DataValue] {
	if h.past == nil {
		return slices.Values(h.values[h.index(start):])
	}
	return func(yield func(wire.DataValue) bool) {
		for at, value := range h.past(start.Time()) {
			if !yield(wire.DataValue{Value: mustVariant(value), Source: wire.NewTime(at), Server: wire.NewTime(at)}) {
				return
			}
		}
	}
}

func (s *Server) readHistory(c *call, r *ua.HistoryReadRequest) ua.Response {
	details, raw := r.HistoryReadDetails.Value.(*ua.ReadRawModifiedDetails)
	switch {
	case len(r.NodesToRead) == 0:
		return c.fault(ua.StatusBadNothingToDo)
	case !raw || details.IsReadModified || details.ReturnBounds || !details.StartTime.Before(details.EndTime):
		return c.fault(ua.StatusBadHistoryOperationUnsupported)
	case s.options.History.SourceOnly && r.TimestampsToReturn != ua.TimestampsToReturnSource:
		return c.fault(ua.StatusBadTimestampNotSupported)
	}
	tooLarge := false
	results := each(r.NodesToRead, func(what *ua.HistoryReadValueID) *ua.HistoryReadResult {
		result := &ua.HistoryReadResult{}
		var body []byte
		body, result.ContinuationPoint, result.StatusCode = s.readPage(c.session, r, details, what)
		if result.HistoryData = ua.NewExtensionObject(nil); body != nil {
			result.HistoryData = wire.Object(ua.NewNumericNodeID(0, id.HistoryData_Encoding_DefaultBinary), body)
		}
		if exceeds(len(body), s.options.History.MaxBytes) {
			tooLarge = true
			delete(c.session.historyPoints, string(result.ContinuationPoint))
		}
		return result
	})
	if tooLarge {
		return c.fault(ua.StatusBadResponseTooLarge)
	}
	return &ua.HistoryReadResponse{ResponseHeader: c.header, Results: results}
}

// readPage returns the body of a HistoryData.
func (s *Server) readPage(
	session *session, r *ua.HistoryReadRequest, details *ua.ReadRawModifiedDetails, what *ua.HistoryReadValueID,
) (body, point []byte, status ua.StatusCode) {
	quirks, skew := s.options.History, -s.faults.SourceSkew
	start, end := wire.NewTime(details.StartTime.Add(skew)), wire.NewTime(details.EndTime.Add(skew))
	if given := string(what.ContinuationPoint); given != "" {
		var known bool
		if start, known = session.historyPoints[given]; !known {
			return nil, nil, ua.StatusBadContinuationPointInvalid
		}
		delete(session.historyPoints, given)
	}
	body = make([]byte, 4)
	n := s.lookup(what.NodeID)
	switch {
	case r.ReleaseContinuationPoints:
		return nil, nil, ua.StatusOK
	case n == nil:
		return nil, nil, ua.StatusBadNodeIDUnknown
	case n.history == nil && quirks.EmptyForNone:
		return body, nil, ua.StatusOK
	case n.history == nil:
		return nil, nil, ua.StatusBadHistoryOperationUnsupported
	}
	count := 0
	for d := range n.history.from(start) {
		if d.Source > end || d.Source == end && !quirks.IncludesEnd {
			break
		}
		if exceeds(count+1, int(details.NumValuesPerNode)) || exceeds(count+1, quirks.MaxValues) {
			if !quirks.NoPoints {
				point, status = s.continueHistory(session, d.Source)
			}
			break
		}
		s.present(&d, r.TimestampsToReturn)
		body, count = d.Append(body), count+1
	}
	binary.LittleEndian.PutUint32(body, uint32(count))
	return body, point, status
}

func (s *Server) continueHistory(session *session, from wire.Time) ([]byte, ua.StatusCode) {
	if exceeds(len(session.historyPoints)+1, s.options.MaxContinuationPoints) {
		return nil, ua.StatusBadNoContinuationPoints
	}
	if session.historyPoints == nil {
		session.historyPoints = map[string]wire.Time{}
	}
	point := randomBytes(8)
	session.historyPoints[string(point)] = from
	return point, ua.StatusOK
}
