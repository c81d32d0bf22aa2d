package config

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

// LocationField stands for the location of a message's machine, unless a field has that name.
const LocationField = "location"

// Template is a call's body, which is JSON, or the text of one of its headers.
type Template []Piece

// Piece is fixed text, or the place of a field.
type Piece struct {
	Text   string
	Field  string
	InText bool // the field stands inside a JSON string, and not for a whole value
}

// Fields returns the names that t uses, each once.
func (t Template) Fields() (names []string) {
	for _, piece := range t {
		if piece.Field != "" {
			names = append(names, piece.Field)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// dollar matches what value.expand replaces, then $$, $(ANY NAME) and $NAME.
var dollar = regexp.MustCompile(`\$\$?\{|\$\$|\$\(([^)]+)\)|\$([\pL_][\pL\pN_]*(?:\.[\pL\pN_]+)*)`)

// template reads text with fields in it. It looks for them before it expands the environment's
// variables, as a secret may hold a $.
func (v value) template() Template {
	if v.Kind != tree.Scalar {
		v.exact() // notes the mistake
		return nil
	}
	var t Template
	addText := func(written string) {
		part := v
		part.Text = written
		if text, _ := part.exact(); text != "" {
			t = append(t, Piece{Text: text})
		}
	}
	done := 0
	for _, at := range dollar.FindAllStringSubmatchIndex(v.Text, -1) {
		match := v.Text[at[0]:at[1]]
		if strings.HasSuffix(match, "{") {
			continue
		}
		addText(v.Text[done:at[0]])
		done = at[1]
		if match == "$$" {
			t = append(t, Piece{Text: "$"})
		} else {
			t = append(t, Piece{Field: strings.Clone(v.Text[max(at[2], at[4]):max(at[3], at[5])])})
		}
	}
	addText(v.Text[done:])
	return t
}

// appendBody adds v as JSON.
func (t Template) appendBody(v value) Template {
	switch v.Kind {
	case tree.Null:
		return append(t, Piece{Text: "null"})
	case tree.Scalar:
		return t.appendScalar(v)
	}
	brackets, taken := "[]", names{}
	if v.Kind == tree.Map {
		brackets = "{}"
	}
	t = append(t, Piece{Text: brackets[:1]})
	for i, item := range v.Items {
		member := value{v.file, item}
		if i > 0 {
			t = append(t, Piece{Text: ","})
		}
		if v.Kind == tree.Map {
			if !member.given() && strings.Contains(item.Key, ":") {
				member.fail("a space must follow the colon")
			}
			taken.claim(item.Key, member, "member")
			t = append(t, Piece{Text: quote(item.Key) + ":"})
		}
		t = t.appendBody(member)
	}
	return append(t, Piece{Text: brackets[1:]})
}

func (t Template) appendScalar(v value) Template {
	pieces := v.template()
	switch {
	case len(pieces) == 1 && pieces[0].Field != "":
		return append(t, pieces[0])
	case len(pieces) == 1:
		return append(t, Piece{Text: v.literal(pieces[0].Text)})
	}
	t = append(t, Piece{Text: `"`})
	for _, piece := range pieces {
		quoted := quote(piece.Text)
		t = append(t, Piece{Text: quoted[1 : len(quoted)-1], Field: piece.Field, InText: true})
	}
	return append(t, Piece{Text: `"`})
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// literal returns v's text as JSON. It is a string unless it has no quotes and is a number or a
// Boolean in JSON too, so 007 keeps its zeros.
func (v value) literal(text string) string {
	lower := strings.ToLower(text)
	if !v.Quoted && (lower == "true" || lower == "false" || jsonNumber.MatchString(text)) {
		return lower
	}
	return quote(text)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// entries returns what stands under each key of a map. example shows one.
func (v value) entries(example string) []value {
	if v.given() && v.Kind != tree.Map {
		v.fail("write each name and its value, without dashes, as in %s", example)
		return nil
	}
	var entries []value
	for _, item := range v.Items {
		if item.Kind == tree.Null {
			name, _, _ := strings.Cut(item.Key, ":") // a secret may have run into it
			v.failAt(item.Line, v.Key+": "+cmp.Or(name, "an entry")+" needs a colon, a space and a value, as in "+example)
			continue
		}
		entries = append(entries, value{v.file, item})
	}
	return entries
}
