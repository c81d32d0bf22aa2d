package tags

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

// found gives a node the entry's rules, as far as they fit its type. In a folder they are meant for
// the variables that they fit. On a single tag a misfit is a problem, and its values go as they are.
func (r *Result) found(e *Entry, name naming.Name, node opcua.Node) Found {
	f := Found{
		Name: name, Node: node.ID, Type: node.DataType, Unit: cmp.Or(e.Unit, node.Unit), Rules: e.Rules,
		shape: node.Shape, compound: node.Array || node.Structure, secondary: node.Secondary, history: r.backfills && node.History,
	}
	switch misfit := misfit(e.Rules, node); {
	case misfit != "":
		if f.Rules = decodingOnly(e.Rules); e.Rules.Scale != nil {
			f.Unit = node.Unit // the entry's is that of scaled values
		}
		if !e.IsFolder() {
			r.report(e, 0, "%s has the type %s, so its values go as they are: %s", e.Address(), declared(node.DataType, node), misfit)
		}
	case e.Rules != nil && e.Rules.Scale != nil:
		f.Type, f.Unit = "Double", e.Unit // the server's unit is that of the raw values
	}
	f.Type = declared(f.Type, node)
	return f
}

func declared(dataType string, node opcua.Node) string {
	if node.Array {
		return dataType + "[]"
	}
	return dataType
}

// misfit says why rules can't apply to a variable, or returns "". They may fit one of an abstract type.
func misfit(rules *shape.Rules, node opcua.Node) string {
	width, abstract := shape.Width(node.Builtin), node.Builtin == "" && !node.Structure
	switch {
	case rules == nil:
	case rules.Scale != nil && node.Structure && node.Array && !rules.Elements:
		return "for a `scale`, add `array: elements`"
	case rules.Scale != nil && !shape.Numeric(node.Builtin) && !abstract && !node.Structure:
		return "`scale` is for numbers: remove it"
	case rules.Bits == nil && !rules.Enum:
	case node.Structure:
		return "`bits` and `enum` are for one integer: name the field's own node"
	case width == 0 && !abstract && (!rules.Enum || node.Builtin != "Boolean"):
		return "`bits` and `enum` are for integers: remove it"
	case node.Array && !rules.Elements:
		return "for `bits` or `enum`, add `array: elements`"
	case width > 0 && slices.ContainsFunc(rules.Bits, func(bit shape.Bit) bool { return bit.Number >= width }):
		return fmt.Sprintf("its bits are numbered from 0 to %d", width-1)
	}
	return ""
}

// decodingOnly returns the part of rules that fits every variable.
func decodingOnly(rules *shape.Rules) *shape.Rules {
	if !rules.Object && !rules.Elements {
		return nil
	}
	return &shape.Rules{Object: rules.Object, Elements: rules.Elements}
}

// findTexts asks the server for the texts of the enumerations that have none in the configuration.
func (r *Result) findTexts(ctx context.Context, client *opcua.Client) error {
	var ids []opcua.NodeID
	r.eachEnum(func(_ *Entry, f *Found) {
		if f.Rules.Texts == nil {
			ids = append(ids, f.Node)
		}
	})
	var texts []map[int64]string
	if ids != nil {
		var err error
		if texts, err = client.Enums(ctx, ids); err != nil {
			return err
		}
	}
	r.eachEnum(func(e *Entry, f *Found) {
		if f.Rules.Texts == nil {
			f.Rules = new(*f.Rules)
			f.Rules.Texts, texts = texts[0], texts[1:]
		}
		if f.Rules.Texts == nil && e.IsFolder() {
			f.Rules = decodingOnly(f.Rules)
			return
		}
		// A single tag is text even so, since its topic couldn't turn to text once it has the texts.
		if f.Type = "String"; f.Rules.Texts == nil {
			r.report(e, 0, "the server has no texts for %s, so its numbers go as text: give your own, as in `enum: {0: Off, 1: Auto}`", e.Address())
		}
	})
	return nil
}

func (r *Result) eachEnum(visit func(*Entry, *Found)) {
	for i := range r.Entries {
		e := &r.Entries[i]
		for j := range e.Found {
			if f := &e.Found[j]; f.Rules != nil && f.Rules.Enum {
				visit(e, f)
			}
		}
	}
}
