// Package naming turns a server's browse names into the names in topics.
//
// A name depends on what the server has and on the configuration, never on what was seen before or
// in which order, so a spare box gives the same names.
package naming

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/uabridge/uabridge/uns"
)

// Style is a way to spell a browse name with the characters that a topic allows.
type Style bool

// Escaped names never collide. Readable ones need Separate.
const (
	Escaped  Style = false
	Readable Style = true
)

// Name is a tag's name.
type Name struct {
	Text string
	// path holds the browse names behind the last levels of Text, if one of them was made readable.
	path []string
}

// Name joins a valid prefix, which may be empty, and browse names.
func (s Style) Name(prefix string, path ...string) Name {
	var name Name
	var text strings.Builder
	text.WriteString(prefix)
	for _, browseName := range path {
		level := uns.Escape(browseName)
		if s == Readable && level != browseName {
			level, name.path = readable(browseName), slices.Clone(path)
		}
		if text.Len() > 0 {
			text.WriteByte('.')
		}
		text.WriteString(level)
	}
	name.Text = text.String()
	return name
}

// spelledOut has the letters that aren't a plain one with an accent, or are written otherwise.
var spelledOut = strings.NewReplacer(
	"ä", "ae", "ö", "oe", "ü", "ue", "Ä", "Ae", "Ö", "Oe", "Ü", "Ue", "ß", "ss", "ẞ", "SS",
	"å", "aa", "Å", "Aa", "æ", "ae", "Æ", "Ae", "ø", "oe", "Ø", "Oe", "œ", "oe", "Œ", "Oe",
	"ł", "l", "Ł", "L", "đ", "d", "Đ", "D", "ð", "d", "Ð", "D", "þ", "th", "Þ", "Th", "ı", "i", "µ", "u", "μ", "u",
)

// readable spells out umlauts, drops accents, and puts one _ for each run of other signs within the
// name. What that would empty of meaning, such as a name in another script, is escaped.
func readable(browseName string) string {
	var name []byte
	parted := false
	for _, r := range norm.NFKD.String(spelledOut.Replace(norm.NFC.String(browseName))) {
		switch {
		case unicode.Is(unicode.Mn, r):
		case r > unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == unicode.ReplacementChar):
			return uns.Escape(browseName)
		case r == '_' || r == '-':
			name, parted = append(name, byte(r)), false
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			if parted && len(name) > 0 && name[len(name)-1] != '_' && name[len(name)-1] != '-' {
				name = append(name, '_')
			}
			name, parted = append(name, byte(r)), false
		default:
			parted = true
		}
	}
	if text := string(name); uns.Escape(text) == text {
		return text
	}
	return uns.Escape(browseName) // it is empty, or could pass for an escaped name
}

// Separate keeps readable names apart. Where several are the same, each level at which their browse
// names differ is escaped, which leaves one that was valid as it stood.
//
// same reports whether two names are of one node. A name that was written out for a node doesn't
// compete with the one that the node gets anyway.
func Separate(names []*Name, same func(i, j int) bool) {
	groups := map[string][]int{}
	for _, name := range names {
		if name.path != nil {
			groups[name.Text] = nil
		}
	}
	for i, name := range names {
		if group, ok := groups[name.Text]; ok {
			groups[name.Text] = append(group, i)
		}
	}
	for _, group := range groups {
		var rivals []*Name
		for _, i := range group {
			if names[i].path != nil || !slices.ContainsFunc(group, func(j int) bool { return names[j].path != nil && same(i, j) }) {
				rivals = append(rivals, names[i])
			}
		}
		if len(rivals) > 1 {
			escapeDifferences(rivals)
		}
	}
}

func escapeDifferences(rivals []*Name) {
	levels := strings.Split(rivals[0].Text, ".")
	differ := make([]bool, len(levels))
	for _, rival := range rivals {
		for i := range levels {
			differ[i] = differ[i] || rival.original(levels, i) != rivals[0].original(levels, i)
		}
	}
	for _, rival := range rivals {
		own := slices.Clone(levels)
		for i := len(levels) - len(rival.path); i < len(levels); i++ {
			if differ[i] {
				own[i] = uns.Escape(rival.original(levels, i))
			}
		}
		rival.Text = strings.Join(own, ".")
	}
}

// original returns level i as the server or the configuration spells it.
func (n *Name) original(levels []string, i int) string {
	if first := len(levels) - len(n.path); i >= first {
		return n.path[i-first]
	}
	return levels[i]
}

// Names returns the names of different nodes, or of a structure's fields, from their paths.
func (s Style) Names(paths [][]string) []string {
	names := make([]*Name, len(paths))
	for i, path := range paths {
		names[i] = new(s.Name("", path...))
	}
	Separate(names, func(int, int) bool { return false })
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.Text
	}
	return texts
}
