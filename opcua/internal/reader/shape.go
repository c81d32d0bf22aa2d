package reader

import "slices"

// Shape says which leaves a value becomes. Without flags a structure has a leaf for each field, and
// an array is one leaf. The numbers are part of the data folder's format.
type Shape uint8

// The flags of a Shape.
const (
	// ShapeObject makes a structure one leaf, of the kind Object.
	ShapeObject Shape = 1 << iota
	// ShapeElements gives each element of an array leaves of its own, below its index. An empty array
	// is Null. Arrays inside an Object stay there.
	ShapeElements
	// ShapeBytes reads a ByteString as an array of Byte, which a server may send that way.
	ShapeBytes
)

// chooseShape looks at the first byte of an item's Variant.
func (d *Decoder) chooseShape(handle uint32) {
	if d.ShapeOf == nil || d.left() == 0 {
		return
	}
	switch first := Builtin(d.data[d.pos]); {
	case first == ByteString:
		d.shape = d.ShapeOf(handle)
	case first >= ExtensionObject: // every array too
		d.shape = d.ShapeOf(handle) &^ ShapeBytes
	}
}

func (d *Decoder) splits(at *path) bool { return at != nil && d.shape&ShapeElements != 0 }

func (d *Decoder) objectLeaf(s *Structure, at *path) {
	start, mark := d.beginLeaf(at)
	d.structure(s, nil)
	if d.valueErr != nil || d.err != nil {
		return
	}
	v := d.leaf(at)
	if d.out[mark] != '{' { // it has no fields, or is a union that selects none
		v.Kind = Null
		return
	}
	v.Kind, v.Type, v.Opaque, v.JSON = Object, builtinNames[ExtensionObject], d.opaque, d.json(mark)
	if d.invalid != nil {
		v.Raw = d.since(start)
	}
}

// variantElements reads a Variant's array. A matrix is read twice, since its dimensions come last.
func (d *Decoder) variantElements(element *Member, matrix bool, at *path) {
	length := d.count()
	if !matrix {
		d.elements(element, []int{length}, at)
		return
	}
	start, mark := d.pos, len(d.out)
	d.array(element, length)
	d.discard(mark)
	sizes := d.dimensions(nil)
	if len(sizes) < 2 || length == 0 {
		sizes = []int{length}
	} else if product(sizes) != length {
		d.failValue(errDimensions)
	}
	if end := d.pos; d.err == nil && d.valueErr == nil {
		d.pos = start
		if d.elements(element, sizes, at); d.err == nil {
			d.pos = end
		}
	}
}

// elements adds the leaves of an array or a matrix, in which the last dimension varies fastest.
func (d *Decoder) elements(element *Member, sizes []int, at *path) {
	if len(sizes) == 0 || slices.Contains(sizes, 0) {
		d.null(at)
		return
	}
	for i := 0; i < sizes[0] && d.err == nil; i++ {
		switch {
		case !d.fits(0):
			d.skipElements(element, sizes[0]-i, sizes[1:])
			return
		case len(sizes) > 1:
			d.elements(element, sizes[1:], d.element(at, i))
		default:
			d.single(element, d.element(at, i))
		}
	}
}

// skipElements finds the end of the rows that a failed value has left.
func (d *Decoder) skipElements(element *Member, rows int, sizes []int) {
	d.array(element, product(append([]int{rows}, sizes...)))
}
