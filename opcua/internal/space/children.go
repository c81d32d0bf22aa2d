package space

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
)

// metadata has the standard's properties that describe a node, and tell nothing of the plant's state.
var metadata = map[string]bool{
	// Parts 3 and 5
	"NodeVersion": true, "ViewVersion": true, "Icon": true, "LocalTime": true, "AllowNulls": true, "ValueAsText": true,
	"MaxStringLength": true, "MaxCharacters": true, "MaxByteStringLength": true, "MaxArrayLength": true, "CurrencyUnit": true,
	"DefaultInstanceBrowseName": true, "InputArguments": true, "OutputArguments": true, "OptionSetValues": true,
	"OptionSetLength": true, "BitMask": true, "Selections": true, "SelectionDescriptions": true, "RestrictToList": true,
	// Part 8
	"Definition": true, "ValuePrecision": true, "EURange": true, "InstrumentRange": true, "EUNumberRange": true,
	"InstrumentNumberRange": true, "EngineeringUnits": true, "EnumStrings": true, "EnumValues": true, "TrueState": true,
	"FalseState": true, "Title": true, "AxisScaleType": true, "AxisDefinition": true, "XAxisDefinition": true,
	"YAxisDefinition": true, "ZAxisDefinition": true,
}

// IsMetadata reports whether a variable's property of this name only describes that variable.
func IsMetadata(name string) bool { return metadata[name] }

// describes reports whether a property is metadata.
func describes(parent, property *entry) bool {
	switch name := property.BrowseName; name {
	case "Title", "Definition", "LocalTime": // of an object, these are data
		return parent.Variable
	case "LastChange": // of the Aliases folder, which servers since 1.05 have below Objects
		return nodeid.Standard(parent.local) != 0
	default:
		return metadata[name]
	}
}

func childQuery(local nodeid.ID) *query {
	return &query{node: local, reference: id.HierarchicalReferences, classes: ua.NodeClassObject | ua.NodeClassVariable}
}

// children returns the objects and variables among targets, each once and with its name in a path,
// in an order that doesn't depend on the server's.
func (st *state) children(targets []target) []*entry {
	entries := make([]*entry, 0, len(targets))
	for _, t := range targets {
		variable := t.class == ua.NodeClassVariable
		if !variable && t.class != ua.NodeClassObject {
			continue
		}
		node := Node{ID: st.byURI(t.node), Namespace: st.namespace(t.node), BrowseName: t.name, Variable: variable}
		entries = append(entries, &entry{Node: &node, local: t.node, property: t.reference == id.HasProperty || t.typeOf == id.PropertyType})
	}
	slices.SortFunc(entries, byName)
	entries = slices.CompactFunc(entries, func(a, b *entry) bool { return a.local == b.local })
	for i, name := range uniqueNames(entries) {
		entries[i].name = name
	}
	if slices.ContainsFunc(entries, isProperty) { // a property takes no plain name from the others
		others := slices.DeleteFunc(slices.Clone(entries), isProperty)
		for i, name := range uniqueNames(others) {
			others[i].name = name
		}
	}
	return entries
}

func isProperty(e *entry) bool { return e.property }

func byName(a, b *entry) int {
	switch {
	case a.BrowseName != b.BrowseName:
		return cmp.Compare(a.BrowseName, b.BrowseName)
	case a.local != b.local:
		return cmp.Compare(a.ID.String(), b.ID.String())
	case a.property == b.property:
		return 0
	case a.property: // a node that is referenced in both ways counts as no property
		return 1
	}
	return -1
}

// uniqueNames gives every sibling that shares its name a suffix, so that none inherits the plain
// name, and with it another's history, from the order they happen to be in.
func uniqueNames(siblings []*entry) []string {
	uses := make(map[string]int, len(siblings))
	for _, e := range siblings {
		uses[e.BrowseName]++
	}
	names := make([]string, len(siblings))
	for i, e := range siblings {
		names[i] = e.BrowseName
		if uses[e.BrowseName] == 1 && e.BrowseName != "" {
			continue
		}
		names[i] = fmt.Sprintf("%s-%08x", e.BrowseName, crc32.ChecksumIEEE([]byte(e.ID.String())))
		for uses[names[i]] > 0 {
			names[i] = fmt.Sprintf("%s-%d", names[i], i)
		}
		uses[names[i]] = 1
	}
	return names
}
