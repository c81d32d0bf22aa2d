package tags

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/opcua"
)

// walk finds a folder's variables.
func (r *Result) walk(ctx context.Context, client *opcua.Client, e *Entry) error {
	metadata := e.includedMetadata()
	nodes, err := client.Contents(ctx, e.Root, opcua.WalkOptions{Properties: metadata != nil})
	if refused, ok := errors.AsType[*opcua.NodeError](err); ok {
		r.report(e, refused.Status, "the server refuses to browse %s with %s", e.Address(), refused.Status)
		return nil
	}
	if err != nil {
		if ctx.Err() != nil || client.Refresh(ctx) != nil {
			return fmt.Errorf("browse %s: %w", e.Address(), err)
		}
		r.report(e, 0, "browse %s: %v", e.Address(), err) // the connection is good, so the other tags go on
		return nil
	}
	e.Found = make([]Found, 0, len(nodes)) // growing it in steps would leave holes in the heap
	for _, node := range nodes {
		switch {
		case !e.Selects(node.Path) && (len(node.Path) > 0 || len(nodes) > 1): // other tools' lists don't tell a variable from a folder
		case node.Metadata && !slices.Contains(metadata, node.BrowseName):
		case node.Replaced:
			e.replaced = append(e.replaced, r.nameOf(e, node.Path).Text)
		case node.Variable:
			e.Found = append(e.Found, r.found(e, r.nameOf(e, node.Path), node))
		case node.Status.Bad():
			r.report(e, 0, "the server refuses to browse %s with %s: exclude it, or give the user access", node.ID, node.Status)
		}
	}
	if len(e.Found) == 0 {
		r.report(e, 0, "the folder %s has no variables, or include and exclude leave none", e.Address())
	}
	return nil
}

// includedMetadata returns the properties, such as EURange, that the entry's patterns name.
func (e *Entry) includedMetadata() (names []string) {
	for _, pattern := range e.Include {
		if name := pattern[strings.LastIndexByte(pattern, '.')+1:]; opcua.IsMetadata(name) {
			names = append(names, name)
		}
	}
	return names
}
