package sim

import (
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

// A write is what a client wrote.
type write struct {
	node  string
	value any
}

func (s *Server) read(c *call, r *ua.ReadRequest) ua.Response {
	if fault := c.refuseCount(len(r.NodesToRead), s.options.MaxNodesPerRead); fault != nil {
		return fault
	}
	response, err := wire.ReadResponse(c.header, each(r.NodesToRead, func(what *ua.ReadValueID) wire.DataValue {
		d := s.readOne(what)
		s.present(&d, r.TimestampsToReturn)
		return d
	}))
	if err != nil {
		return c.fault(ua.StatusBadEncodingError)
	}
	return response
}

func (s *Server) readOne(what *ua.ReadValueID) wire.DataValue {
	d := wire.DataValue{Source: wire.NoTime, Server: wire.NoTime}
	switch n := s.lookup(what.NodeID); {
	case n == nil:
		d.Status = ua.StatusBadNodeIDUnknown
	case what.IndexRange != "":
		d.Status = ua.StatusBadIndexRangeInvalid
	case what.AttributeID == ua.AttributeIDValue && n.class == ua.NodeClassVariable:
		if s.tellsTime(n) {
			s.updateStatus()
		}
		return n.value
	default:
		if d.Value = mustVariant(s.attribute(n, what.AttributeID)); d.Value == (wire.Variant{}) {
			d.Status = ua.StatusBadAttributeIDInvalid
		}
	}
	return d
}

// attribute is nil for one that the node doesn't have.
func (s *Server) attribute(n *node, which ua.AttributeID) any {
	switch which {
	case ua.AttributeIDNodeID:
		return s.nodeID(n.key)
	case ua.AttributeIDNodeClass:
		return int32(n.class)
	case ua.AttributeIDBrowseName:
		return s.browseName(n)
	case ua.AttributeIDDisplayName:
		return ua.NewLocalizedText(n.name)
	case ua.AttributeIDDescription:
		return &ua.LocalizedText{}
	case ua.AttributeIDEventNotifier:
		if n.class == ua.NodeClassObject {
			return byte(ua.EventNotifierTypeSubscribeToEvents)
		}
	case ua.AttributeIDDataTypeDefinition:
		if definition := s.definition(n); definition != nil {
			return ua.NewExtensionObject(definition)
		}
	default:
		if n.class == ua.NodeClassVariable {
			return s.variableAttribute(n, which)
		}
	}
	return nil
}

func (s *Server) variableAttribute(n *node, which ua.AttributeID) any {
	switch which {
	case ua.AttributeIDDataType:
		return s.nodeID(n.dataType.key)
	case ua.AttributeIDValueRank:
		return n.rank
	case ua.AttributeIDAccessLevel, ua.AttributeIDUserAccessLevel:
		level := ua.AccessLevelTypeCurrentRead
		if n.writable {
			level |= ua.AccessLevelTypeCurrentWrite
		}
		if n.history != nil {
			level |= ua.AccessLevelTypeHistoryRead
		}
		return byte(level)
	case ua.AttributeIDMinimumSamplingInterval:
		return milliseconds(s.options.MinSamplingInterval)
	case ua.AttributeIDHistorizing:
		return n.history != nil
	default:
		return nil
	}
}

func (s *Server) browseName(n *node) *ua.QualifiedName {
	if n.name == unitsName || n.name == binaryName {
		return &ua.QualifiedName{Name: n.name}
	}
	return &ua.QualifiedName{NamespaceIndex: s.namespaceIndex(n.key.namespace), Name: n.name}
}

func (s *Server) write(c *call, r *ua.WriteRequest) ua.Response {
	if fault := c.refuseCount(len(r.NodesToWrite), s.options.MaxNodesPerWrite); fault != nil {
		return fault
	}
	results := each(r.NodesToWrite, func(w *ua.WriteValue) ua.StatusCode { return s.writeOne(c, w) })
	return &ua.WriteResponse{ResponseHeader: c.header, Results: results}
}

func (s *Server) writeOne(c *call, w *ua.WriteValue) ua.StatusCode {
	n := s.lookup(w.NodeID)
	switch {
	case n == nil:
		return ua.StatusBadNodeIDUnknown
	case w.AttributeID != ua.AttributeIDValue || !n.writable:
		return ua.StatusBadNotWritable
	case w.IndexRange != "" || w.Value.EncodingMask&^ua.DataValueValue != 0:
		return ua.StatusBadWriteNotSupported // as the S7-1500 answers a status or a timestamp
	case w.Value.Value.Type() == ua.TypeIDExtensionObject:
		return ua.StatusBadWriteNotSupported // gopcua has discarded the body
	}
	value, err := wire.NewVariant(w.Value.Value.Value())
	builtin, dimensions := value.Type()
	want := s.encodedAs(n.dataType)
	if err != nil || want != ua.TypeIDVariant && (builtin != want || dimensions != int(max(n.rank, 0))) {
		return ua.StatusBadTypeMismatch
	}
	n.structure = nil
	s.assignNow(n, value)
	c.written = append(c.written, write{n.label, plain(w.Value.Value)})
	return ua.StatusOK
}
