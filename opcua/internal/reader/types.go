package reader

import (
	"context"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
)

// Builtin is one of the types that all others are made of. Its number is that of its node.
type Builtin uint8

// The built-in types.
const (
	Boolean Builtin = iota + 1
	SByte
	Byte
	Int16
	UInt16
	Int32
	UInt32
	Int64
	UInt64
	Float
	Double
	String
	DateTime
	GUID
	ByteString
	XMLElement
	NodeID
	ExpandedNodeID
	StatusCode
	QualifiedName
	LocalizedText
	ExtensionObject
	DataValue
	Variant
	DiagnosticInfo
)

var builtinNames = [...]string{
	"", "Boolean", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64", "Float",
	"Double", "String", "DateTime", "Guid", "ByteString", "XmlElement", "NodeId", "ExpandedNodeId",
	"StatusCode", "QualifiedName", "LocalizedText", "ExtensionObject", "DataValue", "Variant",
	"DiagnosticInfo",
}

// String returns the type's name in the standard.
func (b Builtin) String() string { return builtinNames[b] }

// Layout says which members of a structure are encoded.
type Layout uint8

// The layouts.
const (
	AllMembers      Layout = iota
	OptionalMembers        // a mask of 32 bits comes first, one for each optional member
	Union                  // the number of the one member comes first, counted from 1
)

// Structure is the definition of a structured type. It may contain itself, and never changes.
type Structure struct {
	Name    string
	Layout  Layout
	Members []Member
	// Doubtful makes a value that doesn't fit opaque, not undecodable: dictionaries are often wrong.
	Doubtful bool
}

// Member is a field of a structure. Its name is unique there.
type Member struct {
	Name      string
	Type      Builtin
	Structure *Structure // with the Type ExtensionObject: encoded in place, with no header
	Rank      int32      // the number of dimensions; 0 for a scalar
	Length    int32      // with Rank 1: a fixed number of elements, which isn't sent
	Optional  bool
}

// Types finds the definitions of structures.
type Types interface {
	// Structure returns what an ExtensionObject's type id stands for, or nil if the server doesn't
	// say. An error means that the server couldn't be asked.
	Structure(ctx context.Context, encoding nodeid.ID) (*Structure, error)
}
