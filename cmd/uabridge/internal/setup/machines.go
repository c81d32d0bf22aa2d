package setup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/opcua"
)

const (
	// maxTwinOffers is how many groups of like folders a person is asked about, the largest first.
	maxTwinOffers = 5
	// minTwinTags keeps folders that are alike only by being nearly empty from passing for machines.
	minTwinTags = 2
)

// machine is a folder that gets a location of its own.
type machine struct {
	pick
	location string
	list     *list
}

// list is the tag file that machines of one shape share.
type list struct {
	file string
	rows []tagfile.Row
}

// shape stands for the paths and types of a folder's variables.
type shape [sha256.Size]byte

func shapeOf(below []opcua.Node) (s shape) {
	hash := sha256.New()
	for _, node := range below {
		if isTag(node) {
			fmt.Fprintf(hash, "%q %q\n", node.Path, browse.Type(node))
		}
	}
	hash.Sum(s[:0])
	return s
}

// twins returns the topmost groups of sibling folders that have one shape.
func twins(siblings []pick) (groups [][]pick) {
	var order []shape
	alike := map[shape][]pick{}
	for _, p := range siblings {
		if p.Variable || countTags(p.below) < minTwinTags {
			continue
		}
		s := shapeOf(p.below)
		if alike[s] == nil {
			order = append(order, s)
		}
		alike[s] = append(alike[s], p)
	}
	for _, s := range order {
		if group := alike[s]; len(group) > 1 {
			groups = append(groups, group)
		} else {
			groups = append(groups, twins(group[0].children())...)
		}
	}
	return groups
}

// children takes a folder apart.
func (p pick) children() (children []pick) {
	for _, node := range p.below {
		if len(node.Path) == 1 {
			children = append(children, pick{place: p.child(node)})
			continue
		}
		last := &children[len(children)-1]
		node.Path = node.Path[1:]
		last.below = append(last.below, node)
	}
	return children
}

func (p place) child(node opcua.Node) place {
	return place{node, p.address.Below(config.PathOf(node.Path))}
}

// offerMachines asks about the folders among the picks that are alike. Without a terminal it tells of them.
func (p *picker) offerMachines(ctx context.Context) error {
	groups := twins(p.picks)
	size := func(group []pick) int { return len(group) * len(group[0].below) }
	slices.SortStableFunc(groups, func(a, b []pick) int { return cmp.Compare(size(b), size(a)) })
	for _, group := range groups[:min(len(groups), maxTwinOffers)] {
		names := fmt.Sprintf("%q and %q", group[0].BrowseName, group[1].BrowseName)
		if len(group) > 2 {
			names = fmt.Sprintf("%q, %q and %d more", group[0].BrowseName, group[1].BrowseName, len(group)-2)
		}
		p.Say("%s have the same %d variables.", names, countTags(group[0].below))
		if !p.Interactive() {
			p.Say("To give each a location of its own, with one tag list for all, name each with --machine LOCATION=FOLDER.")
		} else if p.Confirm(ctx, "Make them machines, each with a location of its own, and with one tag list for all?") {
			if err := p.askLocations(ctx, group); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *picker) askLocations(ctx context.Context, group []pick) error {
	for _, folder := range group {
		p.machines = append(p.machines, machine{pick: folder})
		usual := strings.TrimLeft(strings.ToLower(naming.Readable.Name("", folder.BrowseName).Text), "_")
		_, err := p.Ask(ctx, fmt.Sprintf("The last levels of the location of %q, such as line1.press", folder.BrowseName), usual,
			p.validated(func(location string) { p.machines[len(p.machines)-1].location = location }, "line1.press"))
		if err != nil {
			return err
		}
	}
	return nil
}

// takeMachines finds the folders of the --machine flags.
func (p *picker) takeMachines(ctx context.Context) error {
	for i, flag := range p.Machines {
		_, choice, _ := strings.Cut(flag, "=")
		folder, err := p.find(ctx, strings.TrimSpace(choice))
		if err == nil {
			p.machines[i].pick, err = p.walk(ctx, folder)
		}
		if err != nil {
			return err
		}
		if countTags(p.machines[i].below) == 0 {
			return fmt.Errorf("%q has no variables below it: choose a folder for --machine", folder.BrowseName)
		}
	}
	return nil
}

// makeLists gives the machines of each shape one tag file, named after the first.
func (p *picker) makeLists(ctx context.Context) error {
	lists, taken := map[shape]*list{}, map[string]bool{}
	for i := range p.machines {
		m := &p.machines[i]
		s := shapeOf(m.below)
		if m.list = lists[s]; m.list != nil {
			continue
		}
		rows, err := browse.Paths(ctx, p.client, m.below, naming.Readable)
		if err != nil {
			return err
		}
		stem := strings.Trim(strings.ToLower(naming.Readable.Name("", m.BrowseName).Text), "0123456789_-")
		m.list = &list{freeName(cmp.Or(fmt.Sprintf("%.40s", stem), "machine"), taken) + ".csv", rows}
		lists[s], p.lists = m.list, append(p.lists, m.list)
	}
	return nil
}
