// Package tagfile writes the CSV files that a source's tag_files names. What it writes opens in a
// spreadsheet as text, never as a formula, and config.Load reads back the same tags.
package tagfile

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/table"
)

// Row is a tag, with its keys as they are written in a configuration.
type Row struct {
	Node       string
	Folder     string // in place of Node
	Path       string // in place of Node: a config.Path
	Name       string
	Contract   string
	Interval   string
	Deadband   string
	BrowseName string
	Include    []string
	Exclude    []string

	Unit, Description      string
	ScaleFrom, ScaleTo     string // such as 0..27648
	Bits                   string // such as ready=0|fault=3
	Enum, Structure, Array string

	Comment string // for people; loading ignores it
}

type column struct {
	name string
	cell func(Row) string
}

var columns = []column{
	{"node", func(r Row) string { return table.Guard(r.Node) }},
	{"path", func(r Row) string { return table.Guard(r.Path) }},
	{"name", func(r Row) string { return table.Guard(r.Name) }},
	{"folder", func(r Row) string { return table.Guard(r.Folder) }},
	{"contract", func(r Row) string { return table.Guard(r.Contract) }},
	{"interval", func(r Row) string { return quantity(r.Interval) }},
	{"deadband", func(r Row) string { return quantity(r.Deadband) }},
	{"browse_name", func(r Row) string { return table.Guard(r.BrowseName) }},
	{"include", func(r Row) string { return table.Guard(strings.Join(r.Include, "|")) }},
	{"exclude", func(r Row) string { return table.Guard(strings.Join(r.Exclude, "|")) }},
	{"unit", func(r Row) string { return table.Guard(r.Unit) }},
	{"scale from", func(r Row) string { return table.Guard(r.ScaleFrom) }},
	{"scale to", func(r Row) string { return table.Guard(r.ScaleTo) }},
	{"bits", func(r Row) string { return table.Guard(r.Bits) }},
	{"enum", func(r Row) string { return table.Guard(r.Enum) }},
	{"structure", func(r Row) string { return table.Guard(r.Structure) }},
	{"array", func(r Row) string { return table.Guard(r.Array) }},
	{"description", func(r Row) string { return table.Guard(r.Description) }},
	{"comment", func(r Row) string { return table.Guard(r.Comment) }},
}

// quantity leaves 0.5 and 250ms as they are: a spreadsheet may take those for what they are.
func quantity(cell string) string {
	if strings.Trim(cell, "0123456789.µmsh") == "" {
		return cell
	}
	return table.Guard(cell)
}

// Write writes the columns that some row fills, name, and those that are wanted even if empty.
func Write(w io.Writer, rows []Row, wanted ...string) error {
	var used []column
	for _, c := range columns {
		if filled := slices.ContainsFunc(rows, func(r Row) bool { return c.cell(r) != "" }); filled ||
			c.name == "name" || c.name == "node" && len(rows) == 0 || slices.Contains(wanted, c.name) {
			used = append(used, c)
		}
	}
	out := bufio.NewWriter(w)
	line := func(cell func(column) string) {
		cells := make([]string, len(used))
		for i, c := range used {
			cells[i] = quoted(cell(c))
		}
		_, _ = out.WriteString(strings.Join(cells, ",") + "\n") // Flush reports it
	}
	_, _ = out.WriteRune('\uFEFF') // without it, Excel reads UTF-8 as Windows-1252
	line(func(c column) string { return c.name })
	for _, row := range rows {
		line(func(c column) string { return c.cell(row) })
	}
	return out.Flush()
}

// quoted also quotes for semicolons and tabs, which encoding/csv can't be told to do: LibreOffice
// splits at all three by default, and nearly every node id has a semicolon.
func quoted(cell string) string {
	if !strings.ContainsAny(cell, ",;\t\"\r\n") {
		return cell
	}
	return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
}
