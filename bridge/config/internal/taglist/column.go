package taglist

import (
	"regexp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

const scaleFrom, scaleTo = "scale from", "scale to"

var (
	// A heading that is nearly one of these is a mistake.
	strictKeys = []string{"node", "folder", "name", "contract", "interval", "deadband", "browse_name", "include", "exclude"}
	// Lists from other tools have headings near these for reasons of their own, so one gets only a note.
	shapingKeys = []string{"unit", "description", "bits", "enum", "structure", "array"}
	headings    = slices.Concat(strictKeys, shapingKeys, []string{"path", "poll", scaleFrom, scaleTo})
)

// Keys are a tag's keys.
var Keys = slices.Concat(strictKeys, shapingKeys, []string{"path", "poll", "scale"})

// Other columns are for people, unless they seem meant for us: a misspelled deadband must not pass.
var (
	noteColumns  = []string{"note", "code", "mode"} // near a key only by chance
	settingWords = regexp.MustCompile(`interval|sampl|scan|poll|cycle|deadband|contract|enabled|disabled|namespace`)
	scalingWords = regexp.MustCompile(`scal|skal|fa[ck]tor|offset|^gain|multipl|divisor|slope|^(raw|eu|eng)(low|lo|high|hi|min|max|zero|full)`)
	unitWords    = regexp.MustCompile(`^(eng\.?|engineering)units?$|^(eu|uom|einheit)$`)
)

// nearestShaping returns the key that an ignored heading may stand for, or "".
func nearestShaping(heading string) string {
	if plain := spell.Plain(heading); unitWords.MatchString(plain) {
		return "unit"
	} else if plain == "num" {
		return ""
	}
	return spell.Nearest(heading, shapingKeys)
}

var addressColumns = []string{"node", "node_id", "folder"}

var columnSynonyms = map[string]string{"nodeid": "node", "tagname": "name", "samplinginterval": "interval"}

// column is what a heading means.
type column struct {
	key  string // of a tag; "" for a column that isn't read
	unit string // of an interval's bare numbers
	note bool
}

var intervalHeading = regexp.MustCompile(`^(?:sampling)?interval[(\[/]?(ms|s)[)\]]?$`)

func columnOf(heading string) column {
	plain := spell.Plain(heading)
	if m := intervalHeading.FindStringSubmatch(plain); m != nil && plain != "intervals" {
		return column{key: "interval", unit: m[1]}
	}
	if key, ok := columnSynonyms[plain]; ok {
		return column{key: key}
	}
	if key := spell.Find(heading, headings); key != "" || heading == "" {
		return column{key: key}
	}
	meant := settingWords.MatchString(plain) || spell.Nearest(heading, strictKeys) != "" && !slices.Contains(noteColumns, plain)
	return column{note: !meant || heading[0] == '#'}
}

// scoreHeader counts the keys in a line that has node, folder or path among them. A path beside an
// address in the PLC is a tag table's, as TIA Portal exports it.
func scoreHeader(cells []string) int {
	has := func(known ...string) bool {
		return slices.ContainsFunc(cells, func(heading string) bool { return spell.Find(heading, known) != "" })
	}
	if !has(addressColumns...) && (!has("path") || has("address", "logical address")) {
		return 0
	}
	score := 0
	for _, heading := range cells {
		if columnOf(heading).key != "" {
			score++
		}
	}
	return score
}

func (c column) node(cell string, line int) tree.Node {
	n := tree.Node{Kind: tree.Scalar, Line: line, Key: c.key, Text: cell}
	if strings.Trim(cell, "0123456789.,") == "" {
		n.Text += c.unit
	}
	if c.key == "include" || c.key == "exclude" {
		n.Kind = tree.List
		for pattern := range strings.SplitSeq(cell, "|") {
			n.Items = append(n.Items, tree.Node{Kind: tree.Scalar, Line: line, Text: strings.TrimSpace(pattern)})
		}
	}
	return n
}
