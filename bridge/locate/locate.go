// Package locate finds the nodes that a configuration's addresses name on a server now, and says
// what a path that leads nowhere may have meant.
package locate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
)

// maxCompared bounds the names that one call compares with mistyped ones. A list with more mistakes
// has one cause, which the first show.
const maxCompared = 100_000

// End is where an address leads.
type End struct {
	ID     opcua.NodeID // zero if Status is Bad
	Status opcua.Status
	Cause  string // of a Bad status, with the likely fix
}

// Find follows the addresses' paths. An address without one ends at its node, unchecked, and costs
// no request.
func Find(ctx context.Context, client *opcua.Client, addresses []config.Address) ([]End, error) {
	ends := make([]End, len(addresses))
	var paths []opcua.Path
	var places []int
	for i, address := range addresses {
		if address.Path == "" {
			ends[i].ID = address.Node
		} else {
			paths, places = append(paths, opcua.Path{Root: address.Node, Names: address.Path.Names()}), append(places, i)
		}
	}
	if paths == nil {
		return ends, nil
	}
	followed, err := client.Follow(ctx, paths)
	compared := 0
	for n, end := range followed {
		i := places[n]
		if ends[i] = (End{ID: end.ID, Status: end.Status}); end.Status.Bad() {
			compared += len(end.Choices)
			ends[i].Cause = explain(addresses[i], end, compared <= maxCompared)
		}
	}
	return ends, err
}

// One is Find for a single address, with a Bad status as an error.
func One(ctx context.Context, client *opcua.Client, address config.Address) (opcua.NodeID, error) {
	ends, err := Find(ctx, client, []config.Address{address})
	if err == nil {
		return ends[0].ID, ends[0].Err()
	}
	return opcua.NodeID{}, err
}

// Err returns nil for an address that was found, and otherwise wraps an *opcua.NodeError.
func (e End) Err() error {
	if !e.Status.Bad() {
		return nil
	}
	return &missing{e.Cause, &opcua.NodeError{Status: e.Status}}
}

type missing struct {
	cause string
	err   error
}

func (m *missing) Error() string { return m.cause }
func (m *missing) Unwrap() error { return m.err }

func explain(address config.Address, end opcua.PathEnd, suggest bool) string {
	names := address.Path.Names()
	name, parent := names[end.Followed], "Objects"
	if at := (config.Address{Node: address.Node}).Below(config.PathOf(names[:end.Followed])); at != (config.Address{Node: opcua.ObjectsFolder()}) {
		parent = at.String()
	}
	choices := end.Choices[:min(len(end.Choices), 5)]
	switch end.Status.String() {
	case "BadNoMatch":
	case "BadTooManyMatches":
		return fmt.Sprintf("%s has several nodes called %q: in its place in the path %s, write one of %q", parent, name, address.Path, choices)
	default:
		return fmt.Sprintf("the server refuses to browse %s with %s, so the path %s can't be followed: "+
			"look for the node with `uabridge browse`", parent, end.Status, address.Path)
	}
	fix := fmt.Sprintf("it has such as %q, and `uabridge browse` shows all", choices)
	if len(choices) == 0 {
		fix = "it has nothing below it"
	} else if suggest {
		if meant := meant(names, end); meant != nil {
			fix = fmt.Sprintf("did you mean %s?", config.PathOf(meant))
		}
	}
	return fmt.Sprintf("the path %s leads nowhere, as %s has no %q: %s", address.Path, parent, name, fix)
}

// meant returns names with the one that is missing put right, or nil.
func meant(names []string, end opcua.PathEnd) []string {
	at := end.Followed
	levels := strings.FieldsFunc(names[at], func(r rune) bool { return r == '.' || r == '\\' })
	switch near := config.Nearest(names[at], end.Choices); {
	case len(levels) > 1 && slices.Contains(end.Choices, levels[0]):
		return slices.Replace(names, at, at+1, levels...)
	case near != "":
		return slices.Replace(names, at, at+1, near)
	}
	// A path that was copied whole starts above its root.
	for above := at + 1; above < len(names); above++ {
		if at == 0 && slices.Contains(end.Choices, names[above]) {
			return names[above:]
		}
	}
	return nil
}
