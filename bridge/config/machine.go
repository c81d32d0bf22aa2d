package config

import (
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
)

const maxMachines = 10_000 // of one source

// Machine is a part of a server that has a location of its own. What it carries is in its source's
// lists. A nil Machine stands for the source itself.
type Machine struct {
	At       Position
	Location string  // in place of the source's name
	Root     Address // where its paths start
	// BrowseName, if set, is what the root must be called. It accepts a changed browse name.
	BrowseName string
}

// Address returns what node names or, if there is one, path.
func (m *Machine) Address(node opcua.NodeID, path Path) Address {
	switch {
	case path == "":
		return Address{Node: node}
	case m == nil:
		return Address{Node: opcua.ObjectsFolder()}.Below(path)
	}
	return m.Root.Below(path)
}

// Place returns the levels that follow the file's location in the topics of m, or for nil of s.
func (s Source) Place(m *Machine) string {
	if m == nil {
		return s.Name
	}
	return m.Location
}

// Places returns the Place of each machine, after the source's own if it carries anything itself.
func (s Source) Places() []string {
	var places []string
	if len(s.Machines) == 0 || s.carriesOwn() {
		places = append(places, s.Name)
	}
	for _, m := range s.Machines {
		places = append(places, m.Location)
	}
	return places
}

// Locations returns the whole location of each of a source's Places.
func (c *Config) Locations(s Source) []string {
	locations := s.Places()
	for i, place := range locations {
		locations[i] = c.Location + "." + place
	}
	return locations
}

// carriesOwn looks at the first of each list, as the source's own entries come before its machines'.
func (s Source) carriesOwn() bool {
	return len(s.Tags) > 0 && s.Tags[0].Machine == nil || len(s.Events) > 0 && s.Events[0].Machine == nil ||
		len(s.Records) > 0 && s.Records[0].Machine == nil || len(s.Requests) > 0 && s.Requests[0].Machine == nil ||
		len(s.Writes) > 0 && s.Writes[0].Machine == nil
}

// readCarried adds what a source, or its machine m, carries.
func readCarried(s section, source *Source, m *Machine, interval time.Duration) {
	readTags(s, source, m, interval)
	source.Events = append(source.Events, readEvents(s.get("events"), m)...)
	readExchange(s, source, m)
}

// idle reports whether s has no entry under any of the keys.
func (s section) idle(keys []string) bool {
	return !s.excuses(keys...) && !slices.ContainsFunc(keys, func(key string) bool { return len(s.get(key).list()) > 0 })
}

func readMachines(list value, source *Source) {
	machines := list.list()
	if len(machines) > maxMachines {
		list.fail("there are %d, and the limit is %d for one source", len(machines), maxMachines)
		return
	}
	for _, v := range machines {
		s := v.section(machineShape)
		m := &Machine{
			At:         s.at(),
			Location:   s.need("location", "line1.press").checked(checkLocation),
			Root:       Address{Node: opcua.ObjectsFolder()},
			BrowseName: s.get("browse_name").serverText(),
		}
		s.requires("browse_name", "root")
		if root := s.get("root"); root.given() {
			m.Root = root.address(nil)
		} else if slices.ContainsFunc(s.Items, func(n tree.Node) bool { return n.Key == "root" }) {
			root.fail("this is empty: give a node id or {path: Line1/Press}, or leave the key out for Objects")
		}
		s.claimPlace(m.Location, s.get("location"), "machine")
		readCarried(s, source, m, s.get("interval").duration(source.Interval))
		if s.idle(carriedKeys) {
			s.failAt(s.Line, "this machine has nothing to do: give it tags, tag_files, events, records, requests or writes. "+
				"For all that lies below its root, write `tags: [{path: .}]`")
		}
		source.Machines = append(source.Machines, m)
	}
}

// place is who has a location.
type place struct {
	at   Position
	what string
}

// claimPlace keeps two machines, or a machine and a source, off one location.
func (l *loader) claimPlace(location string, v value, what string) {
	key := strings.ToLower(location)
	first, taken := l.places[key]
	switch {
	case !taken:
		l.places[key] = place{v.at(), what}
	case location != "" && (what == "machine" || first.what == "machine"): // two sources are told of their names
		v.fail("%s is already the location of the %s at %s, so their topics would mix: give each its own, such as %[1]s2",
			location, first.what, first.at)
	}
}
