package tags

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

// eventFields are selected from every event. Those that an event doesn't have are left out of it.
var eventFields = []string{
	"EventId", "EventType", "Time", "SourceNode", "SourceName", "Severity", "Message",
	"ConditionId", "ConditionName", "ActiveState/Id", "AckedState/Id", "Retain",
}

// The places of two of an event item's fields.
const (
	EventID   = 0
	EventTime = 2
)

// Label is what an item remembers of its tag. Its JSON is part of the data folder's format.
type Label struct {
	Type        string       `json:"t,omitempty"`
	Unit        string       `json:"u,omitempty"`
	Description string       `json:"d,omitempty"`
	Rules       *shape.Rules `json:"r,omitempty"`
	Style       naming.Style `json:"s,omitempty"` // of a structure's fields
	History     bool         `json:"h,omitempty"` // gaps are filled from the node's history
	// Origin stands for the entry of the configuration that the item comes from. The next two say
	// what that entry's node, or its machine's root, was, where the id alone doesn't.
	Origin     string `json:"o"`
	Namespace  string `json:"n,omitempty"`
	BrowseName string `json:"b,omitempty"`
}

// ParseLabel reads an item's Label. A signal has an empty one.
func ParseLabel(text string) (label Label) {
	_ = json.Unmarshal([]byte(text), &label)
	return label
}

// HasHistory reports whether the gaps of an item with that label are filled from the server's history.
func HasHistory(label string) bool {
	return strings.Contains(label, `"h":`) && ParseLabel(label).History
}

// Shapers lets the tags that have the same rules share a Shaper.
type Shapers map[string]*shape.Shaper

// For returns a label's Shaper, which is nil if its values stay as they are, and its Style.
func (s Shapers) For(label string) (*shape.Shaper, naming.Style) {
	var l struct {
		Rules json.RawMessage `json:"r"`
		Style naming.Style    `json:"s"`
	}
	if !strings.Contains(label, `"r":`) && !strings.Contains(label, `"s":`) || json.Unmarshal([]byte(label), &l) != nil {
		return nil, naming.Escaped
	}
	shaper, known := s[string(l.Rules)]
	if !known {
		shaper = shape.New(ParseLabel(label).Rules)
		s[string(l.Rules)] = shaper
	}
	return shaper, l.Style
}

// Key returns the key of the entry's item of that name: CONTRACT.NAME, after LOCATION/ for a machine's.
func (e *Entry) Key(name string) string {
	if e.Machine != nil {
		return e.Machine.Location + "/" + e.Contract + "." + name
	}
	return e.Contract + "." + name
}

// SplitKey takes a tag's key apart. machine is a machine's location, or "" for the source's own tag.
func SplitKey(key string) (machine, contract, name string) {
	if before, after, ok := strings.Cut(key, "/"); ok {
		machine, key = before, after
	}
	contract, name, _ = strings.Cut(key, ".")
	return machine, contract, name
}

// Location returns the whole location of a source's tag, at a bridge's location.
func Location(site, source, key string) string {
	machine, _, _ := SplitKey(key)
	return site + "." + cmp.Or(machine, source)
}

// Name returns the tag's name in an item's key.
func Name(key string) string {
	_, _, name := SplitKey(key)
	return name
}

// Title returns what the status and messages call a tag: its name, after LOCATION/ for a machine's.
func Title(key string) string {
	if node, ok := Trigger(key); ok {
		return node
	}
	machine, _, name := SplitKey(key)
	if machine != "" {
		return machine + "/" + name
	}
	return name
}

func (e *Entry) origin() string {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %t %q %q %q %q", e.Node, e.Folder, e.Contract, e.Name, e.Include, e.Exclude)
	if e.Machine != nil || e.Path != "" {
		fmt.Fprintf(hash, " %q %q %q", e.Key(""), e.Address(), e.Path)
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

func (e *Entry) item(f Found, label Label) opcua.Item {
	label.Type, label.Unit, label.Description, label.Rules = f.Type, f.Unit, e.Description, f.Rules
	label.History = f.history
	text, _ := json.Marshal(label) // its numbers are finite
	item := opcua.Item{Key: e.Key(f.Text), Label: unique.Make(string(text)).Value(), Node: f.Node, Interval: e.Interval, Deadband: e.Deadband, Poll: e.Poll}
	if item.Shape = f.shape; f.Rules != nil && f.Rules.Object {
		item.Shape |= opcua.ShapeObject
	}
	if f.Rules != nil && f.Rules.Elements {
		item.Shape |= opcua.ShapeElements
	}
	if e.Event != nil {
		item.Fields = slices.Clone(eventFields)
		for _, field := range e.Event.Fields {
			if !slices.Contains(item.Fields, field) {
				item.Fields = append(item.Fields, field)
			}
		}
	}
	return item
}
