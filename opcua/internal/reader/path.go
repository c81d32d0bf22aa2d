package reader

import (
	"slices"
	"strconv"
)

// path is a place in a structure or an array. Values share its names, so these never change.
type path struct {
	names    []string
	length   int // of all the names, which a caller joins for each leaf
	children map[string]*path
	elements []*path
}

// paths remembers the paths that were seen, so that a leaf needs no allocation the second time.
type paths struct {
	root path
	size int
}

// trim forgets the paths once a type that contains itself has made too many.
func (p *paths) trim() {
	if p.size > MaxValueSize {
		*p = paths{}
	}
}

func (d *Decoder) child(parent *path, name string) *path {
	child, ok := parent.children[name]
	if ok {
		return child
	}
	if parent.children == nil {
		parent.children = map[string]*path{}
	}
	child = d.newPath(parent, name)
	parent.children[name] = child
	return child
}

// element must be asked for a parent's indexes in order.
func (d *Decoder) element(parent *path, index int) *path {
	if index == len(parent.elements) {
		parent.elements = append(parent.elements, d.newPath(parent, strconv.Itoa(index)))
	}
	return parent.elements[index]
}

func (d *Decoder) newPath(parent *path, name string) *path {
	child := &path{names: slices.Clip(slices.Concat(parent.names, []string{name})), length: min(parent.length+len(name), MaxValueSize)}
	cost := valueCost + 16*len(child.names)
	d.paths.size += cost
	d.spent += cost
	return child
}
