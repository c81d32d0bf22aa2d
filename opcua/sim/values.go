package sim

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

// A Variable is a handle for [Server.SetMany]. It lasts as long as its server.
type Variable struct{ node *node }

// Raw is an encoded Variant, starting with its type's byte. It is sent as it
// is, so it may be of any type, or garbage.
type Raw []byte

// Text is a LocalizedText.
type Text string

// A Structure is a value of a type given to [Server.AddType]. A []Structure is an array.
type Structure struct {
	Type string // the data type's node id
	Body []byte // see Encode
}

// Set changes a variable, now and with the status Good.
func (s *Server) Set(nodeID string, value any) error {
	return s.SetAt(nodeID, value, time.Time{}, Good)
}

// SetAt changes a variable, with a source timestamp and a status. A zero time is
// now on the server's clock. The value need not be of the variable's type.
func (s *Server) SetAt(nodeID string, value any, at time.Time, status Status) error {
	return s.change(nodeID, func(n *node) error {
		if n.class != ua.NodeClassVariable {
			return fmt.Errorf("sim: %q is not a variable", nodeID)
		}
		return s.set(n, value, s.stamped(at, status))
	})
}

// SetMany gives each variable its value, in one step and with one source
// timestamp. A zero time is now on the server's clock. Removed variables are
// passed over. Numbers and Booleans take no allocation.
func (s *Server) SetMany(variables []*Variable, values []any, at time.Time) error {
	if len(variables) != len(values) {
		return fmt.Errorf("sim: %d values for %d variables", len(values), len(variables))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stamps := s.stamped(at, Good)
	for i, v := range variables {
		if err := s.set(v.node, values[i], stamps); err != nil {
			return err
		}
	}
	return nil
}

// Get returns a variable's value, such as one that a client wrote.
func (s *Server) Get(nodeID string) (value any, err error) {
	err = s.change(nodeID, func(n *node) error {
		var v ua.Variant
		if _, err := v.Decode(n.value.Value.Append(nil)); err != nil {
			return fmt.Errorf("sim: decode %q: %w", nodeID, err)
		}
		value = plain(&v)
		return nil
	})
	return value, err
}

// plain keeps gopcua's types from callers where there is a type of Go's or ours.
func plain(v *ua.Variant) any {
	switch value := v.Value().(type) {
	case *ua.LocalizedText:
		return Text(value.Text)
	case ua.ByteArray:
		return []byte(value)
	default:
		return value
	}
}

// Encode joins the fields of a structure's Body. A slice becomes an array, a
// []byte a ByteString, and Raw bytes, such as a nested Body, go in as they are.
// A union's switch or the mask of optional fields comes first, as a uint32.
// It panics on a value that OPC UA has no type for.
func Encode(fields ...any) []byte {
	var body []byte
	for _, field := range fields {
		if raw, ok := field.(Raw); ok {
			body = append(body, raw...)
			continue
		}
		if text, ok := field.(Text); ok {
			field = ua.NewLocalizedText(string(text))
		}
		body = append(body, mustVariant(field).Append(nil)[1:]...)
	}
	return body
}

// mustVariant is for values whose type is known to be right.
func mustVariant(value any) wire.Variant {
	v, err := wire.NewVariant(value)
	if err != nil {
		panic("sim: " + err.Error())
	}
	return v
}

func (s *Server) variant(value any) (wire.Variant, error) {
	var err error
	switch v := value.(type) {
	case Raw:
		value = wire.Bytes(v)
	case Text:
		value = ua.NewLocalizedText(string(v))
	case Structure:
		value, err = s.appendStructures([]byte{byte(ua.TypeIDExtensionObject)}, v)
	case []Structure:
		header := []byte{byte(ua.TypeIDExtensionObject) | ua.VariantArrayValues}
		value, err = s.appendStructures(binary.LittleEndian.AppendUint32(header, uint32(len(v))), v...)
	}
	if err != nil {
		return wire.Variant{}, err
	}
	variant, err := wire.NewVariant(value)
	if err != nil {
		return variant, fmt.Errorf("sim: %w", err)
	}
	return variant, nil
}

func (s *Server) appendStructures(dst []byte, structures ...Structure) (wire.Bytes, error) {
	for _, structure := range structures {
		key, err := s.parseKey(structure.Type)
		if err != nil {
			return nil, err
		}
		encoded, err := wire.Object(s.nodeID(key.child(binaryName)), structure.Body).Encode()
		if err != nil {
			return nil, fmt.Errorf("sim: %w", err)
		}
		dst = append(dst, encoded...)
	}
	return dst, nil
}

// structureIn returns the value if it holds structures, and else nil.
func structureIn(value any) any {
	switch value.(type) {
	case Structure, []Structure:
		return value
	}
	return nil
}

// stamped is a DataValue that lacks only its value.
func (s *Server) stamped(at time.Time, status Status) wire.DataValue {
	now := wire.NewTime(s.now())
	d := wire.DataValue{Status: ua.StatusCode(status), Source: now, Server: now}
	if !at.IsZero() {
		d.Source = wire.NewTime(at)
	}
	return d
}

func (s *Server) set(n *node, value any, d wire.DataValue) (err error) {
	if d.Value, err = s.variant(value); err == nil && !n.removed {
		n.structure = structureIn(value)
		s.assign(n, d)
	}
	return err
}

func (s *Server) assignNow(n *node, value wire.Variant) {
	d := s.stamped(time.Time{}, Good)
	d.Value = value
	s.assign(n, d)
}

func (s *Server) assign(n *node, d wire.DataValue) {
	n.value = d
	n.history.add(d)
	for _, it := range n.items {
		if it.fields == nil {
			s.sample(it)
		}
	}
}

// present gives a value the timestamps that a client asked for and the faults allow.
func (s *Server) present(d *wire.DataValue, which ua.TimestampsToReturn) {
	if d.Source != wire.NoTime {
		d.Source += wire.Time(s.faults.SourceSkew / (time.Second / time.Duration(wire.Second)))
	}
	d.Source = s.distort(d.Source, s.faults.SourceTime)
	d.Server = s.distort(d.Server, s.faults.ServerTime)
	if which == ua.TimestampsToReturnServer || which == ua.TimestampsToReturnNeither {
		d.Source = wire.NoTime
	}
	if which == ua.TimestampsToReturnSource || which == ua.TimestampsToReturnNeither {
		d.Server = wire.NoTime
	}
}

func (s *Server) distort(t wire.Time, how Stamp) wire.Time {
	switch {
	case how == StampTrue:
		return t
	case how == StampMissing || t == wire.NoTime:
		return wire.NoTime
	case how == StampZero:
		return 0
	case how == StampMax:
		return math.MaxInt64
	case how == StampSeconds:
		return t - t%wire.Second
	default:
		return wire.NewTime(s.made)
	}
}
