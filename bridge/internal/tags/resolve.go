// Package tags turns a source's configuration into the items to watch: it follows the paths, looks
// the nodes up, walks the folders, and gives each tag its name.
//
// No topic gets two tags, and a tag never carries another signal under its name: where a node id may
// have come to mean something else, the tag is held back and reported. A tag or a machine that is
// missing costs only itself.
package tags

import (
	"context"
	"fmt"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/locate"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

// Result is what a server has of a source's machines, tags and events.
type Result struct {
	Entries  []Entry // one for each of the source's tags, folders and events
	Roots    map[*config.Machine]*Root
	Problems []Problem

	style     naming.Style
	backfills bool
	signals   []opcua.Item
}

// Root is what a server has at a machine's root.
type Root struct {
	opcua.Node
	// Fault says why the machine's paths aren't followed, or is "".
	Fault string
}

// Entry is one tag, folder or event of the configuration, and what the server has of it.
type Entry struct {
	*config.Tag
	Event *config.Event // if it is one; Tag then has its address, its name and the contract _event
	Root  opcua.Node    // the node that it names
	Found []Found       // none if Root has a Bad status

	replaced []string // the names of variables whose children stand in for them
}

// Found is a variable, or a source of events, under its name.
type Found struct {
	naming.Name
	Node       opcua.NodeID
	Type, Unit string       // of its values as they are sent
	Rules      *shape.Rules // those of its entry that fit it

	shape     opcua.Shape
	compound  bool // a structure or an array
	history   bool // it has one, and gaps are filled from it
	secondary bool // as for an opcua.Node
}

// Problem is something that is configured and can't be had.
type Problem struct {
	At     config.Position
	Node   opcua.NodeID // zero for a path
	Status opcua.Status // Bad if the server refused the node
	Text   string       // the cause, and what to do
	// Machine, unless it is "", goes before Text and says which machine is meant.
	Machine string
}

func (p Problem) String() string { return fmt.Sprintf("%s: %s%s", p.At, p.Machine, p.Text) }

// Resolve asks the server. A node's fault is a Problem; an error concerns the connection.
func Resolve(ctx context.Context, client *opcua.Client, source config.Source) (Result, error) {
	r := Result{Entries: make([]Entry, 0, len(source.Tags)+len(source.Events)), style: naming.Style(source.ReadableNames)}
	r.backfills = source.Backfill > 0 && !source.ServerTime // history is selected by source time
	for i := range source.Tags {
		r.Entries = append(r.Entries, Entry{Tag: &source.Tags[i]})
	}
	for i, event := range source.Events {
		tag := config.Tag{At: event.At, Machine: event.Machine, Node: event.Node, Path: event.Path, Name: event.Name, Contract: uns.ContractEvent}
		r.Entries = append(r.Entries, Entry{Tag: &tag, Event: &source.Events[i]})
	}
	if err := r.findMachines(ctx, client, source.Machines); err != nil {
		return r, fmt.Errorf("look up the machines: %w", err)
	}
	if err := r.findEntries(ctx, client); err != nil {
		return r, fmt.Errorf("look up the tags: %w", err)
	}
	if err := r.findTexts(ctx, client); err != nil {
		return r, fmt.Errorf("look up the texts of enumerations: %w", err)
	}
	r.separate()
	err := r.findSignals(ctx, client, source)
	return r, err
}

// describe returns each address's node and, where its path leads nowhere, the cause.
func describe(ctx context.Context, client *opcua.Client, addresses []config.Address, take func(i int, node opcua.Node, cause string) error) error {
	ends, err := locate.Find(ctx, client, addresses)
	if err != nil {
		return err
	}
	ids := make([]opcua.NodeID, 0, len(ends))
	for _, end := range ends {
		if !end.ID.IsZero() {
			ids = append(ids, end.ID)
		}
	}
	nodes, err := client.Describe(ctx, ids)
	for i := 0; i < len(ends) && err == nil; i++ {
		node := opcua.Node{Status: ends[i].Status}
		if !ends[i].ID.IsZero() {
			node, nodes = nodes[0], nodes[1:]
		}
		err = take(i, node, ends[i].Cause)
	}
	return err
}

// fault says why node isn't what was configured, or returns "".
func fault(address config.Address, browseName string, node opcua.Node, cause string) string {
	switch {
	case cause != "":
		return cause
	case node.Status.Bad():
		return fmt.Sprintf("the server refuses %s with %s: look for the node with `uabridge browse`", address, node.Status)
	case browseName != "" && browseName != node.BrowseName:
		return fmt.Sprintf("%s is called %q, not %q: correct the node or browse_name", address, node.BrowseName, browseName)
	}
	return ""
}

func (r *Result) findMachines(ctx context.Context, client *opcua.Client, machines []*config.Machine) error {
	if len(machines) == 0 {
		return nil
	}
	r.Roots = make(map[*config.Machine]*Root, len(machines))
	addresses := make([]config.Address, len(machines))
	for i, m := range machines {
		addresses[i] = m.Root
	}
	return describe(ctx, client, addresses, func(i int, node opcua.Node, cause string) error {
		m := machines[i]
		root := &Root{node, fault(m.Root, m.BrowseName, node, cause)}
		if r.Roots[m] = root; root.Fault != "" {
			r.Problems = append(r.Problems, Problem{m.At, node.ID, node.Status, root.Fault, "the machine " + m.Location + " is missing: "})
		}
		return nil
	})
}

// rootOf returns where an entry's path starts, or nil if that isn't at a machine's root.
func (r *Result) rootOf(e *Entry) *Root {
	if e.Path == "" {
		return nil
	}
	return r.Roots[e.Machine]
}

func (r *Result) findEntries(ctx context.Context, client *opcua.Client) error {
	addresses := make([]config.Address, len(r.Entries))
	for i := range r.Entries {
		// A path goes on from the root that was found, so that a message shows it as it is written.
		switch e := &r.Entries[i]; {
		case r.rootOf(e) == nil:
			addresses[i] = e.Address()
		case r.rootOf(e).Fault == "":
			addresses[i] = config.Address{Node: r.rootOf(e).ID}.Below(e.Path)
		}
	}
	return describe(ctx, client, addresses, func(i int, node opcua.Node, cause string) error {
		e := &r.Entries[i]
		e.Root = node
		switch text := fault(addresses[i], e.BrowseName, node, cause); {
		case addresses[i].IsZero():
			e.Root.Status = badNodeIDUnknown // the machine has the problem
		case text != "":
			r.report(e, node.Status, "%s", text)
		case e.IsFolder():
			return r.walk(ctx, client, e)
		case e.Event == nil && !node.Variable:
			r.report(e, 0, "%s is not a variable: for all the variables below it, write `folder` in place of `node`", e.Node)
		default:
			e.Found = []Found{r.found(e, r.nameOf(e, nil), node)}
		}
		return nil
	})
}

// Address returns what the entry names.
func (e *Entry) Address() config.Address { return e.Machine.Address(e.Node, e.Path) }

// IsFolder reports whether the entry stands for the variables below its node.
func (e *Entry) IsFolder() bool {
	return e.Folder || e.Path != "" && e.Event == nil && !e.Root.Variable && !e.Root.Status.Bad()
}

// nameOf returns the name of what lies at below from the entry's node.
func (r *Result) nameOf(e *Entry, below []string) naming.Name {
	if e.Name != "" {
		return r.style.Name(e.Name, below...)
	}
	if path := append(e.Path.Names(), below...); len(path) > 0 {
		return r.style.Name("", path...)
	}
	return r.style.Name("", e.Root.BrowseName)
}

// report names the machine, since several may share the line of a tag file.
func (r *Result) report(e *Entry, status opcua.Status, format string, args ...any) {
	p := Problem{At: e.At, Node: e.Node, Status: status, Text: fmt.Sprintf(format, args...)}
	if e.Machine != nil {
		p.Machine = e.Machine.Location + ": "
	}
	r.Problems = append(r.Problems, p)
}
