package tags

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
)

// The statuses of a tag that is held back.
const (
	badNodeIDUnknown      opcua.Status = 0x80340000
	badConfigurationError opcua.Status = 0x80890000
)

// vanishedFor is how long a variable that has left its folder is waited for.
const vanishedFor = 24 * time.Hour

// maxVanished is how many such variables are waited for at a time, as many as one folder can have.
const maxVanished = 500_000

// Memory is what a source's tags have been, and decides what they are to be.
type Memory struct {
	Items []opcua.Item      // of the tags and events
	Held  map[string]string // for the key of each item that is held back, the reason
	// Missing has the location of each machine whose root is missing or in doubt.
	Missing map[string]bool

	signals []opcua.Item
	primary int                  // the Items from here on are folders' secondary variables
	gone    map[string]time.Time // since when a folder's variable is missing
}

// Update replaces the items by those of r, and adds to its problems. A tag that is missing or in
// doubt keeps its item, with Skip set, so that its quality turns Bad and its return brings a gap.
func (m *Memory) Update(r *Result, now time.Time) {
	u := update{Result: r, now: now, before: *m, known: map[string][]*opcua.Item{}, taken: map[string]bool{}}
	for i := range m.Items {
		origin := ParseLabel(m.Items[i].Label).Origin
		u.known[origin] = append(u.known[origin], &m.Items[i])
	}
	u.Memory = Memory{Items: make([]opcua.Item, 0, len(m.Items)), Held: map[string]string{}, Missing: map[string]bool{}, gone: map[string]time.Time{}}
	for machine, root := range r.Roots {
		if root.Fault != "" {
			u.Missing[machine.Location] = true
		}
	}
	doubts := make([]string, len(r.Entries))
	for i := range r.Entries {
		doubts[i] = u.doubt(&r.Entries[i])
	}
	for i := range r.Entries {
		if e := &r.Entries[i]; doubts[i] == "" && !u.machineMissing(e) {
			u.addFound(e)
		}
	}
	for i := range r.Entries {
		u.addMissing(&r.Entries[i], doubts[i])
	}
	u.primary, u.Items, u.Memory.signals = len(u.Items), append(u.Items, u.secondary...), r.signals
	*m = u.Memory
}

// Wanted returns a copy of all that is to be watched. Secondary variables come last, after the
// triggers, because a server that is short of room refuses the last.
func (m *Memory) Wanted() []opcua.Item {
	return slices.Concat(m.Items[:m.primary], m.signals, m.Items[m.primary:])
}

type update struct {
	Memory
	*Result
	before    Memory
	now       time.Time
	known     map[string][]*opcua.Item // the items so far, by origin
	taken     map[string]bool          // keys; true for a structure or an array
	secondary []opcua.Item
}

// anchor returns the node id on which an entry depends, what the server has there, and the browse name
// that is configured for it. A path is followed wherever it leads, so only its start can mislead.
func (u *update) anchor(e *Entry) (id opcua.NodeID, node opcua.Node, browseName string) {
	switch root := u.rootOf(e); {
	case e.Path == "":
		return e.Node, e.Root, e.BrowseName
	case root != nil && e.Machine.Root.Path == "":
		return root.ID, root.Node, e.Machine.BrowseName
	}
	return opcua.ObjectsFolder(), opcua.Node{}, ""
}

func (u *update) label(e *Entry) Label {
	id, node, _ := u.anchor(e)
	label, text := Label{Origin: e.origin(), Style: u.style}, id.String()
	if strings.HasPrefix(text, "ns=") {
		label.Namespace = node.Namespace
	}
	if !strings.HasPrefix(identifier(text), "s=") && (e.Path == "" || id != opcua.ObjectsFolder()) {
		label.BrowseName = node.BrowseName
	}
	return label
}

func (u *update) machineMissing(e *Entry) bool {
	return u.rootOf(e) != nil && u.Missing[e.Machine.Location]
}

// doubt says why the entry's node may not be the one that it was, or returns "". A doubt about a
// machine's root makes the whole machine missing.
func (u *update) doubt(e *Entry) (doubt string) {
	id, node, accepted := u.anchor(e)
	if len(u.known) == 0 || node.Status.Bad() || u.machineMissing(e) {
		return ""
	}
	is := u.label(e)
	if u.known[is.Origin] == nil {
		return ""
	}
	switch was := ParseLabel(u.known[is.Origin][0].Label); {
	case was.Namespace != "" && was.Namespace != is.Namespace:
		doubt = fmt.Sprintf("%s was in the namespace %s and is now in %s, so it is held back: write nsu=%[2]s;%[4]s "+
			"to follow the signal, or nsu=%[3]s;%[4]s to accept the change", id, was.Namespace, is.Namespace, identifier(id.String()))
	case was.BrowseName != "" && was.BrowseName != is.BrowseName && accepted == "":
		doubt = fmt.Sprintf("%s was called %q and is now called %q, so it is held back: correct the node, "+
			"or add browse_name: %[3]q to accept the change", id, was.BrowseName, is.BrowseName)
	}
	if doubt == "" || e.Path == "" {
		return doubt
	}
	u.Missing[e.Machine.Location] = true
	u.Problems = append(u.Problems, Problem{At: e.Machine.At, Text: doubt, Machine: "the root of " + e.Machine.Location + ": "})
	return ""
}

func (u *update) addFound(e *Entry) {
	label := u.label(e)
	for _, f := range e.Found {
		item := e.item(f, label)
		if u.taken[item.Key] = f.compound; f.secondary {
			u.secondary = append(u.secondary, item)
		} else {
			u.Items = append(u.Items, item)
		}
	}
	for _, name := range e.replaced {
		if key := e.Key(name); !u.isTaken(key) {
			u.taken[key] = false
		}
	}
}

func (u *update) isTaken(key string) bool {
	_, taken := u.taken[key]
	return taken
}

// isPart reports whether a structure or an array that is watched now sends a part under key.
func (u *update) isPart(key string) bool {
	for whole := range prefixes(key) {
		if u.taken[whole] {
			return true
		}
	}
	return false
}

func (u *update) hold(item opcua.Item, status opcua.Status, reason string) {
	if !u.isTaken(item.Key) {
		item.Skip, item.Cache = status, nil
		u.Items, u.taken[item.Key], u.Held[item.Key] = append(u.Items, item), false, reason
	}
}

// addMissing holds back the entry's items that the server doesn't have now.
func (u *update) addMissing(e *Entry, doubt string) {
	if doubt == "" && !e.IsFolder() && e.Found != nil && !u.machineMissing(e) {
		return
	}
	origin := e.origin()
	known, status, reason := u.known[origin], badConfigurationError, doubt
	if e.Root.Status.Bad() {
		status = e.Root.Status
	}
	switch {
	case doubt != "":
		u.report(e, 0, "%s", doubt)
	case u.machineMissing(e):
		reason = "its machine is missing: see the source's problems, for " + e.Machine.At.String()
	case e.Root.Status.Bad():
		reason = "the server refuses " + e.Address().String()
	case e.IsFolder():
		u.addVanished(e, known)
		return
	default:
		reason = "see the source's problems, for " + e.At.String()
	}
	for _, item := range known {
		u.hold(*item, status, reason)
	}
	if known == nil && !e.IsFolder() && (e.Name != "" || e.Path != "" && e.Path != config.Here) {
		u.hold(e.item(Found{Name: u.nameOf(e, nil), Node: e.Address().Node}, Label{Origin: origin}), status, reason)
	}
}

func (u *update) addVanished(e *Entry, known []*opcua.Item) {
	var names []string
	for _, item := range known {
		since, ok := u.before.gone[item.Key]
		if !ok {
			since = u.now
		}
		if !u.isTaken(item.Key) && !u.isPart(item.Key) && u.now.Sub(since) < vanishedFor && len(u.gone) < maxVanished {
			u.hold(*item, badNodeIDUnknown, "it is no longer in its folder")
			u.gone[item.Key], names = since, append(names, Name(item.Key))
		}
	}
	if names != nil {
		u.report(e, 0, "the folder %s has lost %d of its variables, such as %s: they are looked for again for a day",
			e.Address(), len(names), slices.Min(names))
	}
}
