package space

import (
	"github.com/gopcua/opcua/id"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Small servers leave the standard's types out of their address space, and those before OPC UA 1.04
// define no structure. These are the ones that variables commonly have.
var (
	derivedTypes = map[uint32]reader.Builtin{
		id.Number: reader.Variant, id.Integer: reader.Variant, id.UInteger: reader.Variant,
		id.Enumeration: reader.Int32, id.Decimal: reader.ExtensionObject, id.Union: reader.ExtensionObject,
		id.Duration: reader.Double, id.UtcTime: reader.DateTime, id.LocaleID: reader.String,
	}

	buildInfo = &reader.Structure{Name: "BuildInfo", Members: []reader.Member{
		{Name: "ProductUri", Type: reader.String},
		{Name: "ManufacturerName", Type: reader.String},
		{Name: "ProductName", Type: reader.String},
		{Name: "SoftwareVersion", Type: reader.String},
		{Name: "BuildNumber", Type: reader.String},
		{Name: "BuildDate", Type: reader.DateTime},
	}}

	standardStructures = []struct {
		dataType, encoding uint32
		layout             *reader.Structure
	}{
		{id.BuildInfo, id.BuildInfo_Encoding_DefaultBinary, buildInfo},
		{id.Range, id.Range_Encoding_DefaultBinary, &reader.Structure{Name: "Range", Members: []reader.Member{
			{Name: "Low", Type: reader.Double},
			{Name: "High", Type: reader.Double},
		}}},
		{id.EUInformation, id.EUInformation_Encoding_DefaultBinary, &reader.Structure{Name: "EUInformation", Members: []reader.Member{
			{Name: "NamespaceUri", Type: reader.String},
			{Name: "UnitId", Type: reader.Int32},
			{Name: "DisplayName", Type: reader.LocalizedText},
			{Name: "Description", Type: reader.LocalizedText},
		}}},
		{id.EnumValueType, id.EnumValueType_Encoding_DefaultBinary, &reader.Structure{Name: "EnumValueType", Members: []reader.Member{
			{Name: "Value", Type: reader.Int64},
			{Name: "DisplayName", Type: reader.LocalizedText},
			{Name: "Description", Type: reader.LocalizedText},
		}}},
		{id.TimeZoneDataType, id.TimeZoneDataType_Encoding_DefaultBinary, &reader.Structure{Name: "TimeZoneDataType", Members: []reader.Member{
			{Name: "Offset", Type: reader.Int16},
			{Name: "DaylightSavingInOffset", Type: reader.Boolean},
		}}},
		{id.ServerStatusDataType, id.ServerStatusDataType_Encoding_DefaultBinary, &reader.Structure{Name: "ServerStatusDataType", Members: []reader.Member{
			{Name: "StartTime", Type: reader.DateTime},
			{Name: "CurrentTime", Type: reader.DateTime},
			{Name: "State", Type: reader.Int32},
			{Name: "BuildInfo", Type: reader.ExtensionObject, Structure: buildInfo},
			{Name: "SecondsTillShutdown", Type: reader.UInt32},
			{Name: "ShutdownReason", Type: reader.LocalizedText},
		}}},
	}
)

// standardTypes returns what a catalog starts with.
func standardTypes() (map[nodeid.ID]*dataType, map[nodeid.ID]*reader.Structure) {
	types, encodings := map[nodeid.ID]*dataType{}, map[nodeid.ID]*reader.Structure{}
	add := func(node uint32, name string, builtin reader.Builtin) {
		types[nodeid.Numeric(0, node)] = &dataType{name: name, builtin: builtin, abstract: builtin == reader.ExtensionObject}
	}
	for builtin := reader.Boolean; builtin <= reader.DiagnosticInfo; builtin++ {
		add(uint32(builtin), builtin.String(), builtin)
	}
	add(id.Structure, "Structure", reader.ExtensionObject)
	add(id.BaseDataType, "BaseDataType", reader.Variant)
	for node, builtin := range derivedTypes {
		add(node, id.Name(node), builtin)
	}
	for _, s := range standardStructures {
		types[nodeid.Numeric(0, s.dataType)] = &dataType{name: s.layout.Name, builtin: reader.ExtensionObject, structure: s.layout}
		encodings[nodeid.Numeric(0, s.encoding)] = s.layout
	}
	return types, encodings
}

// standardMembers says how a dictionary's field of one of those types is encoded, by the type's name.
var standardMembers = func() map[string]reader.Member {
	types, _ := standardTypes()
	members := map[string]reader.Member{"ExtensionObject": {Type: reader.ExtensionObject}, "Variant": {Type: reader.Variant}}
	for _, t := range types {
		members[t.name] = reader.Member{Type: t.builtin, Structure: t.structure}
	}
	return members
}()
