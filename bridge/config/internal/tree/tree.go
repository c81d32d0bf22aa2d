// Package tree turns YAML into plain nodes that know their line. Every scalar stays the text that
// was written, so 007 and no are not a number and a Boolean. Aliases and merges are resolved.
//
// Work is bounded before the parser runs, and no error repeats text from the file, which may be a
// password. The parser is go-yaml, whose time grows in line with the file; goccy/go-yaml's grows
// with the square of the empty values and of a map's keys.
package tree

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
)

// Kind says what a Node is.
type Kind uint8

// The kinds of a Node.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is a value. Aliases share Items, so nobody may change them.
type Node struct {
	Kind    Kind
	Quoted  bool   // a scalar is marked as text
	Line    int    // of its key, if it has one
	Key     string // in its parent, if that is a Map
	Text    string
	Comment string // what follows # after a scalar without quotes
	Items   []Node // of a List or Map, in the file's order; a key may repeat
}

// Get returns a Map's item, or a Null.
func (n Node) Get(key string) Node {
	if i := slices.IndexFunc(n.Items, func(item Node) bool { return item.Key == key }); i >= 0 {
		return n.Items[i]
	}
	return Node{Line: n.Line, Key: key}
}

// MayBeCut reports whether the comment after a scalar may be its end, as in Tank #2 or "Tank # a".
// A comment that people mean has a space and then words.
func (n Node) MayBeCut() bool {
	words := strings.TrimSpace(n.Comment)
	if words == "" {
		return false
	}
	spaced := strings.ContainsAny(n.Comment[:1], " \t#")
	return !spaced || strings.Trim(words, "0123456789") == "" || strings.Count(n.Text, `"`)%2 == 1 && strings.Contains(words, `"`)
}

// builder converts one document.
type builder struct {
	anchors map[*yaml.Node]anchor // those that are complete, so that none can contain itself
	count   int                   // of values so far, with aliases written out
}

type anchor struct {
	node  Node
	count int
}

func (b *builder) build(from *yaml.Node, depth int) (n Node, err error) {
	before := b.count
	b.count += 1 + len(from.Value)/bytesAValue
	switch {
	case depth > MaxDepth:
		return n, TooDeep(from.Line)
	case from.Style&yaml.TaggedStyle != 0 && from.Tag != "!!str":
		return n, input.Errorf(from.Line, "a value that starts with ! needs 'single quotes' around it")
	case from.Kind == yaml.AliasNode:
		a, complete := b.anchors[from.Alias]
		if !complete {
			return n, input.Errorf(from.Line, "this alias stands inside its own anchor: move it out")
		}
		n, b.count = a.node, b.count+a.count
	case from.Kind == yaml.MappingNode:
		n, err = b.mapping(from, depth)
	case from.Kind == yaml.SequenceNode:
		n, err = b.list(from, depth)
	case from.Tag != "!!null":
		n = scalar(from)
	}
	if n.Line = from.Line; err == nil && b.count > maxValues {
		err = tooMany(n.Line)
	}
	if from.Anchor != "" {
		b.anchors[from] = anchor{n, b.count - before}
	}
	return n, err
}

func scalar(from *yaml.Node) Node {
	n := Node{Kind: Scalar, Text: unmask(from.Value), Quoted: from.Style != 0}
	switch from.Style {
	case 0:
		n.Comment = strings.TrimPrefix(from.LineComment, "#")
	case yaml.LiteralStyle, yaml.FoldedStyle:
		n.Text = strings.TrimRight(n.Text, "\n")
	}
	return n
}

func (b *builder) list(from *yaml.Node, depth int) (n Node, err error) {
	n = Node{Kind: List, Items: make([]Node, len(from.Content))}
	for i, item := range from.Content {
		if n.Items[i], err = b.build(item, depth+1); err != nil {
			break
		}
	}
	return n, err
}

func (b *builder) mapping(from *yaml.Node, depth int) (Node, error) {
	n := Node{Kind: Map, Items: make([]Node, 0, len(from.Content)/2)}
	var merged []Node
	for pair := range slices.Chunk(from.Content, 2) {
		item, err := b.build(pair[1], depth+1)
		if err != nil {
			return n, err
		}
		item.Key, item.Line = unmask(pair[0].Value), pair[0].Line
		b.count += 1 + len(item.Key)/bytesAValue
		switch {
		case pair[0].Tag != "!!merge":
			n.Items = append(n.Items, item)
		case item.Kind == List:
			merged = append(merged, item.Items...)
		default:
			merged = append(merged, item)
		}
	}
	return merge(n, merged)
}

// merge adds the keys of others that n lacks.
func merge(n Node, others []Node) (Node, error) {
	if len(others) == 0 {
		return n, nil
	}
	has := map[string]bool{}
	for _, item := range n.Items {
		has[item.Key] = true
	}
	for _, other := range others {
		if other.Kind != Map {
			return n, input.Errorf(other.Line, "<< takes the alias of a group of keys, as in <<: *defaults")
		}
		for _, item := range other.Items {
			if !has[item.Key] {
				n.Items, has[item.Key] = append(n.Items, item), true
			}
		}
	}
	return n, nil
}
