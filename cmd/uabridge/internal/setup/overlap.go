package setup

import (
	"slices"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

// place is a node of the server, and the way by which it was reached.
type place struct {
	opcua.Node
	address config.Address
}

// pick is a folder or a variable that goes into the file.
type pick struct {
	place
	below   []opcua.Node // what a folder brings, parents first
	name    string       // in topics
	exclude []string
}

func isTag(node opcua.Node) bool { return node.Variable && !node.Replaced }

func countTags(nodes []opcua.Node) (count int) {
	for _, node := range nodes {
		if isTag(node) {
			count++
		}
	}
	return count
}

// withoutRepeats gives each variable to the first machine or pick that has it, and names the picks
// that still have one. Servers often show one machine under two folders.
func withoutRepeats(machines []machine, picks []pick) (kept, dropped []pick) {
	seen, names := map[opcua.NodeID]bool{}, map[string]bool{}
	mark := func(p pick) {
		seen[p.ID] = true
		for _, node := range p.below {
			seen[node.ID] = true
		}
	}
	for _, m := range machines {
		mark(m.pick)
	}
	for _, p := range picks {
		if p.leaveOut(seen); seen[p.ID] || !p.Variable && countTags(p.below) == 0 {
			dropped = append(dropped, p)
			continue
		}
		mark(p)
		p.name = freeName(naming.Readable.Name("", p.BrowseName).Text, names)
		kept = append(kept, p)
	}
	return kept, dropped
}

// leaveOut excludes the topmost nodes that were seen. A name with a dot or a star makes a pattern that
// may cover more, and then nothing is excluded: a repeat is better than a loss.
func (p *pick) leaveOut(seen map[opcua.NodeID]bool) {
	var tag config.Tag
	var rest []opcua.Node
	var excluded []string
	for _, node := range p.below {
		switch {
		case excluded != nil && isBelow(node.Path, excluded):
		case seen[node.ID]:
			excluded, tag.Exclude = node.Path, append(tag.Exclude, strings.Join(node.Path, ".")+".**")
		default:
			rest = append(rest, node)
		}
	}
	if !slices.ContainsFunc(rest, func(node opcua.Node) bool { return !tag.Selects(node.Path) }) {
		p.below, p.exclude = rest, append(p.exclude, tag.Exclude...)
	}
}

func isBelow(path, parent []string) bool {
	return len(path) > len(parent) && slices.Equal(path[:len(parent)], parent)
}

// freeName keeps two things of one name apart, in any letter case, as a file's name must be.
func freeName(wanted string, taken map[string]bool) string {
	name := wanted
	for i := 2; taken[strings.ToLower(name)]; i++ {
		name = wanted + "-" + strconv.Itoa(i)
	}
	taken[strings.ToLower(name)] = true
	return name
}
