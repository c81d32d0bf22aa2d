package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

// maxOffered is how many entries of a folder are listed. The others can be chosen by name.
const maxOffered = 50

// picker chooses among a server's folders.
type picker struct {
	*setup
	client *opcua.Client
	trail  [][]place // the entries of each folder that was opened, the present one last
}

func (s *setup) chooseFolders(ctx context.Context, client *opcua.Client) error {
	p := &picker{setup: s, client: client}
	objects := opcua.ObjectsFolder()
	top, err := p.entries(ctx, place{opcua.Node{ID: objects}, config.Address{Node: objects}})
	if err != nil {
		return err
	}
	// The standard's own folders, such as Aliases, hold nothing of a plant.
	p.trail = [][]place{slices.DeleteFunc(top, func(n place) bool { return !strings.HasPrefix(n.ID.String(), "ns") })}
	defer p.keepAlive(ctx)()
	if err := p.takeMachines(ctx); err != nil {
		return err
	}
	if err := p.pickFolders(ctx); err != nil {
		return err
	}
	var repeats []pick
	s.picks, repeats = withoutRepeats(s.machines, s.picks)
	for _, repeat := range repeats {
		s.Say("%q is left out, since its variables come with another folder.", repeat.BrowseName)
	}
	if err := p.offerMachines(ctx); err != nil {
		return err
	}
	s.picks, _ = withoutRepeats(s.machines, s.picks)
	return p.makeLists(ctx)
}

func (p *picker) pickFolders(ctx context.Context) (err error) {
	switch {
	case len(p.Folders) > 0:
		return p.take(ctx, p.Folders)
	case len(p.Machines) > 0:
		return nil
	case len(p.present()) == 0:
		return errors.New("the server shows this user no folders. Check that its tags are released for OPC UA, " +
			"or name a node id with --folder")
	case !p.Interactive():
		p.offer()
		return cli.Usage(errors.New("there is no terminal to ask on: choose from these with --folder NAME, or take them with --folder all"))
	}
	for len(p.picks) == 0 && err == nil {
		p.offer()
		_, err = p.Ask(ctx, "Which to forward: numbers or names with commas, or all; 1/ looks inside, .. goes back", "",
			func(answer string) error { return p.answer(ctx, answer) })
	}
	return err
}

// keepAlive keeps the session from timing out while a person thinks. It returns how to stop.
func (p *picker) keepAlive(ctx context.Context) func() {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-time.After(max(p.client.Info().Timeout/3, time.Second)):
				_, _ = p.client.Read(ctx, []opcua.NodeID{opcua.ObjectsFolder()}) // the next answer reports a failure
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

func (p *picker) entries(ctx context.Context, folder place) ([]place, error) {
	nodes, err := p.client.Walk(ctx, folder.ID, opcua.WalkOptions{Depth: 1})
	entries := make([]place, len(nodes))
	for i, node := range nodes {
		entries[i] = folder.child(node)
	}
	return entries, err
}

func (p *picker) present() []place { return p.trail[len(p.trail)-1] }

func (p *picker) offer() {
	entries := p.present()
	for i, node := range entries[:min(len(entries), maxOffered)] {
		kind := "/"
		if node.Variable {
			kind = " (" + node.DataType + ")"
		}
		fmt.Fprintf(p.Out, "%4d  %s\n", i+1, term.Safe(node.Path[0]+kind))
	}
	if more := len(entries) - maxOffered; more > 0 {
		p.Say("      and %d more, which can be chosen by name", more)
	}
}

func (p *picker) answer(ctx context.Context, answer string) error {
	choice, open := strings.CutSuffix(answer, "/")
	switch {
	case choice == "..":
		p.trail = p.trail[:max(len(p.trail)-1, 1)]
		return nil
	case open:
		node, err := p.find(ctx, choice)
		if err != nil {
			return err
		}
		entries, err := p.entries(ctx, node)
		if err == nil {
			p.trail = append(p.trail, entries)
		}
		return err
	case strings.Trim(answer, "0123456789, ") == "":
		answer = strings.ReplaceAll(answer, " ", ",")
	}
	choices := strings.FieldsFunc(answer, func(r rune) bool { return r == ',' })
	if _, err := opcua.ParseNodeID(answer); err == nil {
		choices = []string{answer} // it may have commas of its own
	}
	return p.take(ctx, choices)
}

// take sets the picks, or none if one of the choices is wrong.
func (p *picker) take(ctx context.Context, choices []string) error {
	all := len(choices) == 1 && strings.EqualFold(choices[0], "all")
	nodes := p.present()
	if !all {
		nodes = nil
		for _, choice := range choices {
			node, err := p.find(ctx, strings.TrimSpace(choice))
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(nodes, func(n place) bool { return n.ID == node.ID }) {
				nodes = append(nodes, node)
			}
		}
	}
	var picks []pick
	for _, node := range nodes {
		pick, err := p.walk(ctx, node)
		switch {
		case err != nil:
			return err
		case node.Variable || countTags(pick.below) > 0:
			picks = append(picks, pick)
		case !all:
			return fmt.Errorf("%q has no variables: choose another", node.BrowseName)
		}
	}
	if p.picks = picks; picks == nil {
		return errors.New("that gives no variables: choose a folder from the list")
	}
	return nil
}

// walk finds a folder's variables, so that the file names none that the bridge couldn't use.
func (p *picker) walk(ctx context.Context, node place) (pick, error) {
	if node.Variable && !node.Replaced {
		return pick{place: node}, nil
	}
	node.Variable = false // its children come in its place
	told := time.Now()
	below, err := p.client.Walk(ctx, node.ID, opcua.WalkOptions{Progress: func(found int) {
		if time.Since(told) > 2*time.Second {
			p.Say("  %q: %d nodes so far", node.BrowseName, found)
			told = time.Now()
		}
	}})
	if variables := countTags(below); variables > 0 {
		p.Say("Variables in %q: %d.", node.BrowseName, variables)
	}
	return pick{place: node, below: below}, err
}

// find takes an entry's number or name, a path of names with slashes, or a node id.
func (p *picker) find(ctx context.Context, choice string) (node place, err error) {
	entries := p.present()
	if number, err := strconv.Atoi(choice); err == nil && len(p.Folders)+len(p.Machines) == 0 && number >= 1 && number <= len(entries) {
		return entries[number-1], nil
	}
	if node, err = entryNamed(choice, entries); err == nil {
		return node, nil
	}
	if id, err := opcua.ParseNodeID(choice); err == nil {
		return p.describe(ctx, id)
	} else if strings.Contains(choice, "=") {
		return node, err
	}
	for i, name := range config.Path(choice).Names() {
		if i > 0 {
			if entries, err = p.entries(ctx, node); err != nil {
				return node, err
			}
		}
		if node, err = entryNamed(name, entries); err != nil {
			return node, err
		}
	}
	return node, err
}

// describe names the node's namespace as a walk does, so that it is recognised within another folder.
func (p *picker) describe(ctx context.Context, id opcua.NodeID) (place, error) {
	nodes, err := p.client.Describe(ctx, []opcua.NodeID{id})
	if err != nil {
		return place{}, err
	}
	node := nodes[0]
	if node.Status.Bad() {
		return place{}, fmt.Errorf("%w: choose a folder by its name", &opcua.NodeError{Node: id, Status: node.Status})
	}
	if index, identifier, _ := strings.Cut(id.String(), ";"); strings.HasPrefix(index, "ns=") && node.Namespace != "" {
		uri := strings.NewReplacer("%", "%25", ";", "%3B").Replace(node.Namespace)
		if lasting, err := opcua.ParseNodeID("nsu=" + uri + ";" + identifier); err == nil && lasting.NamespaceURI() == node.Namespace {
			node.ID = lasting
		}
	}
	return place{node, config.Address{Node: node.ID}}, nil
}

func entryNamed(name string, entries []place) (place, error) {
	names := make([]string, len(entries))
	for i, entry := range entries {
		if names[i] = entry.Path[0]; names[i] == name {
			return entry, nil
		}
	}
	if near := config.Nearest(name, names); near != "" {
		return place{}, fmt.Errorf("there is no folder %q: did you mean %q?", name, near)
	}
	return place{}, fmt.Errorf("there is no folder %q: choose one such as %q", name, names[:min(len(names), 10)])
}
