// Package taglist reads a tag file's rows as the tags would stand in YAML, so that one reader judges
// both. It decides which cell is which key, and refuses a row where that is in doubt.
package taglist

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/table"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
)

// List is a tag file whose header has been found.
type List struct {
	*table.Table
	columns []column
}

// Find looks for the header.
func Find(text string) (*List, error) {
	t := table.Find(text, scoreHeader)
	if t == nil {
		return nil, errors.New("no header names a column node or path: put the line `node,name` above the tags. " +
			"Another tool's list converts with: uabridge import FILE")
	}
	list := &List{Table: t}
	for _, heading := range t.Header.Cells {
		list.columns = append(list.columns, columnOf(heading))
	}
	return list, nil
}

// Tags yields each row as a Map, whose Comment holds the columns for people, and each mistake as an
// *input.Error.
func (l *List) Tags() iter.Seq2[tree.Node, error] {
	return func(yield func(tree.Node, error) bool) {
		for _, err := range l.checkHeader() {
			if !yield(tree.Node{}, err) {
				return
			}
		}
		for row, err := range l.Rows() {
			var tag tree.Node
			if err == nil {
				tag, err = l.tag(row)
			}
			if (err != nil || len(tag.Items) > 0) && !yield(tag, err) {
				return
			}
		}
	}
}

var nodeInTitle = regexp.MustCompile(`(?im)^[^#\n]*\bnsu?=[^;\n]+;[isgb]=`)

func (l *List) checkHeader() (mistakes []error) {
	if at := nodeInTitle.FindStringIndex(l.Title); at != nil {
		mistakes = append(mistakes, input.Errorf(1+strings.Count(l.Title[:at[0]], "\n"),
			"this looks like a tag, but the header is on line %d: move it below that, or start it with #", l.Header.Line))
	}
	seen := map[string]bool{}
	for i, c := range l.columns {
		if heading := l.Header.Cells[i]; c.key == "" && !c.note && heading != "" {
			mistakes = append(mistakes, input.Errorf(l.Header.Line,
				"unknown column %.60q (put # before a heading to have its column ignored): %s", heading, spell.Suggest(heading, headings)))
			l.columns[i].note = true
		} else if c.key != "" && seen[c.key] {
			mistakes = append(mistakes, input.Errorf(l.Header.Line, "there are two columns %s: remove one", c.key))
		}
		seen[c.key] = true
	}
	return mistakes
}

func (l *List) tag(row table.Row) (tree.Node, error) {
	tag := tree.Node{Kind: tree.Map, Line: row.Line, Items: make([]tree.Node, 0, 4)}
	if strings.HasPrefix(row.Cells[0], "#") && (l.columns[0].key == "node" || l.columns[0].key == "path" || table.Used(row.Cells) == 1) {
		return tag, nil
	}
	cells, err := l.rejoin(row)
	for i, cell := range cells {
		var c column
		if i < len(l.columns) {
			c = l.columns[i]
		}
		switch {
		case cell == "":
		case c.note:
			tag.Comment = strings.TrimSpace(tag.Comment + " " + table.Unguard(cell))
		case c.key != "":
			tag.Items = append(tag.Items, c.node(table.Unguard(cell), row.Line))
		case i > 0: // a first column without a heading numbers the rows
			return tag, input.Errorf(row.Line, "%.60q stands in column %d, which has no heading. "+
				`A cell that holds %q needs "double quotes" around it`, cell, i+1, l.Separator)
		}
	}
	if err == nil {
		tag.Items, err = arrange(tag.Items, row.Line)
	}
	return tag, err
}

// arrange puts a row's cells as they would stand in YAML.
func arrange(cells []tree.Node, line int) ([]tree.Node, error) {
	row := tree.Node{Items: cells}
	has := func(key string) bool { return row.Get(key).Kind != tree.Null }
	if !slices.ContainsFunc(cells, func(n tree.Node) bool { return n.Key != "description" && n.Key != "unit" }) {
		return nil, nil // a title between the tags
	}
	if has(scaleFrom) != has(scaleTo) {
		return nil, input.Errorf(line, "a scale needs both `scale from` and `scale to`, such as 0..27648 and 0..250")
	}
	if has(scaleFrom) {
		from, to := row.Get(scaleFrom), row.Get(scaleTo)
		from.Key, to.Key = "from", "to"
		cells = append(cells, tree.Node{Kind: tree.Map, Line: line, Key: "scale", Items: []tree.Node{from, to}})
	}
	byID := has("node") || has("folder") // other tools' lists have a Path of their own beside the id
	return slices.DeleteFunc(cells, func(n tree.Node) bool { return n.Key == scaleFrom || n.Key == scaleTo || n.Key == "path" && byID }), nil
}

// Notes names the columns that are ignored although they may have been meant to change the values.
func (l *List) Notes() (notes []string) {
	var scaling []string
	for i, c := range l.columns {
		heading := l.Header.Cells[i]
		if !c.note || heading[0] == '#' {
			continue
		}
		if scalingWords.MatchString(spell.Plain(heading)) {
			scaling = append(scaling, fmt.Sprintf("%.40q", heading))
		} else if meant := nearestShaping(heading); meant != "" {
			notes = append(notes, fmt.Sprintf("the column %.40q isn't applied: call it `%s` to apply it, or put # before its heading", heading, meant))
		}
	}
	if scaling != nil {
		notes = append(notes, fmt.Sprintf("values aren't scaled by %s. If the server scales them itself, as Kepware does, put # before "+
			"each such heading. Otherwise add the columns `scale from` and `scale to`: 0..27648 and 0..250, or for a factor of 0.1 "+
			"and an offset of 5, 0..10 and 5..6", strings.Join(scaling[:min(len(scaling), 10)], ", ")))
	}
	return notes
}

// rejoin repairs a node id that was typed without quotes into a file with semicolons.
func (l *List) rejoin(row table.Row) ([]string, error) {
	cells := row.Cells
	for i := 0; l.Separator == ';' && i < min(len(l.columns), len(cells)-1); i++ {
		if key := l.columns[i].key; key != "node" && key != "folder" {
			continue
		}
		if strings.ContainsAny(cells[i], ";|") || !strings.HasPrefix(strings.ToLower(cells[i]), "ns") {
			continue
		}
		id := cells[i] + ";" + cells[i+1]
		if _, err := opcua.ParseNodeID(id); err != nil {
			continue
		}
		cells = slices.Replace(cells, i, i+2, id)
		if len(cells) > len(l.columns) {
			return nil, input.Errorf(row.Line, "the row has more cells than the header, so it is unclear where the node id %.80s ends: "+
				`put "double quotes" around it`, id)
		}
	}
	return cells, nil
}
