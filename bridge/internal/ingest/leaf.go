package ingest

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// leaves are the parts of a tag that have topics of their own: fields, elements or bits.
type leaves struct {
	// byName owns them, so that a topic has one series however its name came about.
	byName map[string]*series
	byPath map[string]*series // under appendPath's keys, and the tag's present style of names
}

func appendPath(key []byte, path []string) []byte {
	for _, field := range path {
		key = append(binary.AppendUvarint(key, uint64(len(field))), field...)
	}
	return key
}

// leafOf finds or makes a leaf. A source that is over its limit doesn't keep a new one.
func (in *Ingest) leafOf(c *commit, t *tag, item *opcua.Item, path []string) *series {
	if t.leaves == nil {
		t.leaves = &leaves{map[string]*series{}, map[string]*series{}}
	}
	var room [128]byte
	key := appendPath(room[:0], path)
	if leaf := t.leaves.byPath[string(key)]; leaf != nil {
		return leaf
	}
	name := t.name + "." + c.leafName(t.style, item, path)
	leaf := t.leaves.byName[name]
	if leaf == nil {
		leaf = new(in.loadSeries(t, name))
	}
	if !c.overLimit || leaf.known {
		t.leaves.byName[name], t.leaves.byPath[string(key)] = leaf, leaf
	}
	return leaf
}

// leafName keeps a readable name apart from those of the item's other leaves in the update.
func (c *commit) leafName(style naming.Style, item *opcua.Item, path []string) string {
	escaped := naming.Escaped.Name("", path...).Text
	if style.Name("", path...).Text == escaped {
		return escaped
	}
	if c.leafPaths == nil {
		c.leafPaths, c.leafNames = map[*opcua.Item][][]string{}, map[*opcua.Item]map[string]string{}
		for _, sample := range c.samples {
			if sample.Value.Field != nil {
				c.leafPaths[sample.Item] = append(c.leafPaths[sample.Item], sample.Value.Field)
			}
		}
	}
	if c.leafNames[item] == nil {
		paths := c.leafPaths[item]
		c.leafNames[item] = make(map[string]string, len(paths))
		for i, name := range style.Names(paths) {
			c.leafNames[item][string(appendPath(nil, paths[i]))] = name
		}
	}
	if name, ok := c.leafNames[item][string(appendPath(nil, path))]; ok {
		return name
	}
	return escaped
}

// allLeaves returns them in no order.
func (t *tag) allLeaves() (all []*series) {
	if t.leaves != nil {
		for _, leaf := range t.leaves.byName {
			all = append(all, leaf)
		}
	}
	return all
}

// leftBehind reports whether the tag's present shape no longer gives a leaf that an earlier one gave.
func (t *tag) leftBehind(name string, latest spool.Latest) bool {
	var rules shape.Rules
	if given := tags.ParseLabel(t.label).Rules; given != nil {
		rules = *given
	}
	levels := strings.Split(strings.TrimPrefix(name, t.name+"."), ".")
	isIndex := func(level string) bool { return strings.Trim(level, "0123456789") == "" }
	switch {
	case rules.Bits != nil:
		return !slices.ContainsFunc(rules.Bits, func(bit shape.Bit) bool { return bit.Name == levels[len(levels)-1] })
	case rules.Elements:
		return false
	case rules.Object:
		return true
	}
	if at := slices.IndexFunc(levels, isIndex); at >= 0 { // an element, if its array has come whole since; else a field
		whole := &t.series
		if at > 0 && t.leaves != nil {
			whole = t.leaves.byName[t.name+"."+strings.Join(levels[:at], ".")]
		}
		return whole != nil && whole.stored != 0 && whole.original >= latest.Original
	}
	return (t.kind == numbers || rules.Enum) && t.original >= latest.Original // a word that was split into bits
}

// dropLeaf keeps no more of a leaf than the times that its topics have used.
func (in *Ingest) dropLeaf(t *tag, name string) {
	if t.leaves != nil && t.leaves.byName[name] != nil {
		in.unloadSeries(t.leaves.byName[name])
		delete(t.leaves.byName, name)
		clear(t.leaves.byPath)
	}
}
