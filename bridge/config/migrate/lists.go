package migrate

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/table"
	"github.com/uabridge/uabridge/bridge/config/internal/taglist"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

const listFormats = "a list with the column node; Kepware's with Tag Name and Address, or its IoT Gateway's with " +
	"Server Tag; TIA Portal's with Name and Logical Address"

// readList reads a table of any known kind, if text has one.
func (r *Result) readList(text string) (found bool, err error) {
	list := r.list
	if list == nil {
		list = r.newTagSet()
	}
	if own, err := taglist.Find(text); err == nil {
		r.Format, r.list = "uabridge", list
		r.readOwn(own)
		return true, nil
	}
	if t := table.Find(text, having("Tag Name", "Address")); t != nil {
		r.Format, r.list = kepware, list
		return true, r.readKepware(t)
	}
	if t := table.Find(text, having("Server Tag")); t != nil {
		r.Format, r.list = "Kepware's IoT Gateway", list
		r.readIoTItems(t)
		return true, nil
	}
	if t := table.Find(text, having("Name", "Logical Address")); t != nil {
		r.Format, r.list = tiaPortal, list
		return true, r.readTIA(t)
	}
	return false, nil
}

func having(headings ...string) func([]string) int {
	return func(header []string) int {
		if slices.ContainsFunc(headings, func(heading string) bool { return spell.Find(heading, header) == "" }) {
			return 0
		}
		return len(header)
	}
}

// column returns a function that gives a row's cell under heading, or "".
func column(t *table.Table, heading string) func(table.Row) string {
	i := slices.IndexFunc(t.Header.Cells, func(cell string) bool { return spell.Plain(cell) == spell.Plain(heading) })
	return func(row table.Row) string {
		if i < 0 || i >= len(row.Cells) {
			return ""
		}
		return row.Cells[i]
	}
}

// tagRows yields the rows that can be tags, and leaves the others out.
func (r *Result) tagRows(t *table.Table, name, address func(table.Row) string) iter.Seq[table.Row] {
	return func(yield func(table.Row) bool) {
		for row, err := range t.Rows() {
			switch {
			case err != nil:
				line, message := input.Split(err)
				r.leaveOut(line, "%s", message)
			case strings.HasPrefix(row.Cells[0], ";"): // a comment, to Kepware
			case name(row) == "" || address(row) == "":
				r.leaveOut(row.Line, "the row needs a tag's name and its address")
			case table.Used(row.Cells) > len(t.Header.Cells):
				r.leaveOut(row.Line, `the row has more cells than the header: a cell that holds %q needs "double quotes" around it`, t.Separator)
			case !yield(row):
				return
			}
		}
	}
}

func (r *Result) readOwn(list *taglist.List) {
	r.list.groupers = list.Groupers()
	patterns := func(n tree.Node) (texts []string) {
		for _, item := range n.Items {
			texts = append(texts, item.Text)
		}
		return texts
	}
	for tag, err := range list.Tags() {
		if err != nil {
			line, message := input.Split(err)
			r.leaveOut(line, "%s", message)
			continue
		}
		text := func(key string) string { return tag.Get(key).Text }
		from, fromErr := pointed(tag.Get("scale").Get("from").Text, list.Groupers())
		to, toErr := pointed(tag.Get("scale").Get("to").Text, list.Groupers())
		if err := cmp.Or(fromErr, toErr); err != nil {
			r.leaveOut(tag.Line, "the scale: %v", err)
			continue
		}
		r.list.add(tag.Line, tagfile.Row{
			Node: text("node"), Folder: text("folder"), Path: text("path"), Name: text("name"), Contract: text("contract"),
			Interval: text("interval"), Deadband: text("deadband"), BrowseName: text("browse_name"),
			Include: patterns(tag.Get("include")), Exclude: patterns(tag.Get("exclude")), Comment: tag.Comment,
			Unit: text("unit"), Description: text("description"), ScaleFrom: from, ScaleTo: to,
			Bits: text("bits"), Enum: text("enum"), Structure: text("structure"), Array: text("array"),
		})
	}
	for _, note := range list.Notes() {
		r.note(list.Header.Line, "%s", note)
	}
}

// isFalse also knows the word that a German spreadsheet saves.
func isFalse(cell string) bool { return spell.Find(cell, []string{"false", "falsch", "0", "no"}) != "" }
