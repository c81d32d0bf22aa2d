package migrate

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/opcua"
)

const (
	scriptText   = `["']([^"'\\]*)["']`
	scriptNumber = `-?\d+(?:\.\d+)?`
)

// These are the forms that UMH's console offers for a tag_processor's condition.
var (
	forNode     = regexp.MustCompile(`^\s*msg\.meta\.opcua_attr_nodeid\s*===?\s*(?:"((?:[^"\\]|\\")*)"|'([^'\\]*)')\s*$`)
	setsMeta    = regexp.MustCompile(`^msg\.meta\.(\w+)\s*=\s*` + scriptText + `$`)
	setsPayload = regexp.MustCompile(`^msg\.payload\s*=\s*(?:(?:parseFloat|Number)\(msg\.payload\)|msg\.payload)` +
		`(?:\s*([*/])\s*(` + scriptNumber + `))?(?:\s*([-+])\s*(` + scriptNumber + `))?$`)
	scriptComment = regexp.MustCompile(`(?m)(^|[;\s])//.*$`)
)

// readBenthosConditions carries over the scale and the unit of each condition that names one node and does
// nothing else to its value. It tells of every other condition that changes values.
func (r *Result) readBenthosConditions(n tree.Node) {
	for _, item := range n.Items {
		r.readBenthosConditions(item)
	}
	test, script := n.Get("if").Text, n.Get("then").Text
	if !strings.Contains(script, "msg.payload") && !strings.Contains(script, "msg.meta.unit") {
		return
	}
	row, scale, ok := parseScript(script)
	match := forNode.FindStringSubmatch(test)
	if !ok || match == nil || len(r.sources) != 1 {
		r.note(n.Line, "to do: this condition's script isn't carried over: give its tags a scale and a unit by hand")
		return
	}
	scale.applyTo(&row)
	row.Node = strings.ReplaceAll(cmp.Or(match[1], match[2]), `\"`, `"`)
	tags := r.sources[0].set
	id, _ := opcua.ParseNodeID(row.Node) // add reports a wrong one
	if at, listed := tags.folders[id.String()]; listed {
		entry := &tags.rows[at]
		entry.Node, entry.Folder = entry.Folder, ""
		delete(tags.folders, entry.Node)
		entry.Unit, entry.ScaleFrom, entry.ScaleTo = row.Unit, row.ScaleFrom, row.ScaleTo
		return
	}
	if row.Name == "" {
		row.Name = tags.nameFromID(row.Node)
	}
	tags.add(n.Line, row)
	r.note(n.Line, "this condition's scale and unit are on the tag %.80s. A folder that holds its node also brings the raw value", row.Name)
}

// parseScript reports false unless it knows each statement.
func parseScript(script string) (row tagfile.Row, scale linear, ok bool) {
	scale = unscaled
	statements := strings.FieldsFunc(scriptComment.ReplaceAllString(script, "$1"), func(r rune) bool { return r == ';' || r == '\n' })
	for _, statement := range statements {
		statement = strings.TrimSpace(statement)
		meta, payload := setsMeta.FindStringSubmatch(statement), setsPayload.FindStringSubmatch(statement)
		switch {
		case meta != nil && meta[1] == "unit":
			row.Unit = meta[2]
		case meta != nil && meta[1] == "tag_name":
			row.Name = meta[2]
		case payload != nil:
			factor, _ := strconv.ParseFloat(cmp.Or(payload[2], "1"), 64) // the pattern has checked both
			offset, _ := strconv.ParseFloat(cmp.Or(payload[4], "0"), 64)
			if payload[3] == "-" {
				offset = -offset
			}
			step := byFactor(factor, offset)
			if payload[1] == "/" {
				step = linear{[2]float64{0, factor}, [2]float64{offset, offset + 1}}
			}
			scale = scale.then(step)
		case meta == nil && statement != "" && statement != "return msg":
			return row, scale, false
		}
	}
	return row, scale, scale.usable()
}
