package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// parentsAtOnce bounds the children that Follow holds at a time.
const parentsAtOnce = 100

// Path leads from a root through browse names of any namespace, spelt as in a Node's Path.
type Path struct {
	Root  nodeid.ID
	Names []string
}

// PathEnd is where a Path leads.
type PathEnd struct {
	// ID names its namespace as Walk does. It is zero if Status is Bad.
	ID nodeid.ID
	// Status is BadNoMatch where a name is missing, BadTooManyMatches where siblings share it, or the
	// server's refusal to browse a node on the way.
	Status reader.Status
	// Followed counts the names that were found.
	Followed int
	// Choices are the names that there are in place of the next one. They are shared: don't change them.
	Choices []string
}

// Follow finds the end of each path. A path without names ends at its root, unchecked.
//
// It browses each parent once. TranslateBrowsePathsToNodeIds would need every name's namespace, can't
// say what there is in place of a missing name, and is absent from some small servers.
func (s *Space) Follow(ctx context.Context, paths []Path) ([]PathEnd, error) {
	roots := make([]nodeid.ID, len(paths))
	for i, p := range paths {
		roots[i] = p.Root
	}
	st, err := s.stateWith(ctx, roots...)
	if err != nil {
		return nil, err
	}
	f := follower{Space: s, paths: paths}
	if err = f.run(ctx, st); err == nil && f.newNamespace {
		if err = s.Refresh(ctx); err == nil {
			err = f.run(ctx, s.state.Load())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("follow browse paths: %w", err)
	}
	return f.ends, nil
}

type follower struct {
	*Space
	paths        []Path
	ends         []PathEnd
	newNamespace bool // the server has gained one since it was asked

	// The next level.
	parents []nodeid.ID         // local, in the order of the paths
	waiting map[nodeid.ID][]int // the paths that stand at each
}

func (f *follower) run(ctx context.Context, st *state) error {
	f.ends, f.waiting = make([]PathEnd, len(f.paths)), map[nodeid.ID][]int{}
	for i, p := range f.paths {
		if local, ok := st.local(p.Root); ok || len(p.Names) == 0 {
			f.reach(i, p.Root, local)
		} else {
			f.ends[i].Status = unknownNode
		}
	}
	for quota := newBudget(); len(f.parents) > 0; {
		level, waiting := f.parents, f.waiting
		f.parents, f.waiting = nil, map[nodeid.ID][]int{}
		for parents := range slices.Chunk(level, parentsAtOnce) {
			queries := make([]*query, len(parents))
			for i, parent := range parents {
				queries[i] = childQuery(parent)
			}
			if err := f.browse(ctx, quota, queries); err != nil {
				return err
			}
			for _, q := range queries {
				f.step(waiting[q.node], q.status, st.children(q.targets))
			}
		}
	}
	return nil
}

// reach notes that a path has come to a node.
func (f *follower) reach(path int, node, local nodeid.ID) {
	if f.ends[path].Followed == len(f.paths[path].Names) {
		f.ends[path].ID = node
		return
	}
	if f.waiting[local] == nil {
		f.parents = append(f.parents, local)
	}
	f.waiting[local] = append(f.waiting[local], path)
}

// step moves the paths that stand at one parent on to its children.
func (f *follower) step(paths []int, status reader.Status, children []*entry) {
	named, shared := make(map[string]*entry, len(children)), map[string][]string{}
	choices := make([]string, len(children))
	for i, child := range children {
		named[child.name], choices[i] = child, child.name
		if child.name != child.BrowseName {
			shared[child.BrowseName] = append(shared[child.BrowseName], child.name)
		}
	}
	for _, i := range paths {
		end := &f.ends[i]
		switch name := f.paths[i].Names[end.Followed]; {
		case status.Bad():
			end.Status = status
		case named[name] != nil:
			end.Followed++
			f.newNamespace = f.newNamespace || named[name].Namespace == ""
			f.reach(i, named[name].ID, named[name].local)
		case shared[name] != nil:
			end.Status, end.Choices = reader.Status(ua.StatusBadTooManyMatches), shared[name]
		default:
			end.Status, end.Choices = reader.Status(ua.StatusBadNoMatch), choices
		}
	}
}
