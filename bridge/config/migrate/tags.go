package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

// tagSet gathers the tags of one source, so that each is valid and has a topic of its own.
type tagSet struct {
	result   *Result
	groupers string // the marks that may group a number's thousands
	expands  bool   // ${NAME} is a variable, as it is in a configuration
	rows     []tagfile.Row
	topics   map[topic]int // the last number that a namesake was given
	nodes    map[pair]bool
	folders  map[string]int    // where each is in rows
	named    map[string]string // the node that each name was made from
}

// topic has a name, or else the node whose browse name that will be.
type topic struct{ name, node string }

type pair struct {
	topic topic
	node  string
}

func (r *Result) newTagSet() *tagSet {
	return &tagSet{result: r, topics: map[topic]int{}, nodes: map[pair]bool{}, folders: map[string]int{}, named: map[string]string{}}
}

// add takes a row with its cells as the other tool has them.
func (s *tagSet) add(line int, row tagfile.Row) {
	address := &row.Node
	if row.Folder != "" {
		address = &row.Folder
	} else if row.Path != "" {
		address = &row.Path
	}
	label := cmp.Or(row.Name, *address)
	if s.expands {
		s.result.dropDefaults(line, address, &row.Name, &row.Interval, &row.Unit)
	}
	if err := s.tidyAddress(&row, address); err != nil {
		s.result.leaveOut(line, "%.80s: %.300v", cmp.Or(row.Name, "a tag"), err)
		return
	}
	if doubtful := &s.result.doubtful; doubtful.Message == "" && !input.IsASCII(*address+row.Name) {
		*doubtful = Note{Line: line, Message: row.Name}
		if !input.IsASCII(*address) {
			doubtful.Message = *address
		}
	}
	given := row.Name
	if !s.expands || uns.CheckName(withoutVariables(given)) != nil {
		row.Name = s.result.validName(given)
	}
	escaped := row.Name != strings.TrimSpace(given)
	if !s.claim(line, label, &row) {
		return
	}
	if escaped {
		s.result.escaped = append(s.result.escaped, fmt.Sprintf("%.80q is now %.200s", given, row.Name))
	}
	if at := strings.IndexFunc(*address, invisible); at >= 0 {
		r, _ := utf8.DecodeRuneInString((*address)[at:])
		s.result.note(line, "%.80s: the node id holds the invisible character %U: remove it, unless the server's has it too", label, r)
	}
	row.Interval = s.result.interval(line, label, row.Interval)
	if row.Deadband != "" {
		deadband, err := quantity.Number(row.Deadband, s.groupers)
		if row.Deadband = ""; err != nil {
			s.result.note(line, "%.80s: the deadband isn't carried over: %v", label, err)
		} else if deadband > 0 {
			row.Deadband = strconv.FormatFloat(deadband, 'f', -1, 64)
		}
	}
	if row.Folder != "" {
		s.folders[row.Folder] = len(s.rows)
	}
	s.rows = append(s.rows, row)
	s.result.Tags++
}

func invisible(r rune) bool { return !unicode.IsPrint(r) }

// tidyAddress checks a row's node, folder or path, and spells it as we do.
func (s *tagSet) tidyAddress(row *tagfile.Row, address *string) error {
	switch {
	case row.Node != "" && row.Folder != "":
		return errors.New("give either node or folder, not both")
	case address == &row.Path:
		path, err := config.ParsePath(row.Path)
		row.Path = string(path)
		return err
	case s.expands && withoutVariables(*address) != *address:
		if _, err := opcua.ParseNodeID(withoutVariables(*address)); err == nil || onlyVariable.MatchString(*address) {
			return nil
		}
	}
	id, err := opcua.ParseNodeID(*address)
	*address = id.String()
	return err
}

// nameFromID names a tag or a folder that the other tool knows only by its node id. Browse names won't
// do: twin machines share them. The standard's nodes, such as Objects, need no name.
func (s *tagSet) nameFromID(text string) string {
	id, err := opcua.ParseNodeID(text) // add reports a wrong one
	_, identifier, found := strings.Cut(id.String(), ";")
	if err != nil || !found || !strings.HasPrefix(id.String(), "ns") {
		return ""
	}
	wanted, ok := strings.CutPrefix(identifier, "s=")
	if wanted = strings.Trim(strings.ReplaceAll(wanted, `"`, ""), "."); !ok || wanted == "" {
		wanted = strings.ReplaceAll(identifier, "=", "")
		s.result.numbered++
	}
	if other := s.named[s.result.validName(wanted)]; other != "" && other != id.String() {
		return fmt.Sprintf("%s-%08x", wanted, crc32.ChecksumIEEE([]byte(id.String())))
	}
	s.named[s.result.validName(wanted)] = id.String()
	return wanted
}

// noteEscaped tells of the names that had to be rewritten, once: a list may have thousands.
func (r *Result) noteEscaped() {
	const advice = "Choose better ones before the first run: a later change moves the tag to another topic"
	if len(r.escaped) > 0 {
		readable := ""
		if r.options.Names == naming.Escaped {
			readable = "--names readable gives plainer ones. "
		}
		r.note(0, "names rewritten to suit a topic: %d. For example, %s. %s%s", len(r.escaped), r.escaped[0], readable, advice)
	}
	if r.numbered > 0 {
		r.note(0, "names made from node ids that tell nothing: %d. %s", r.numbered, advice)
	}
}

// claim returns false for a repeat, and renames a row whose name another node has.
func (s *tagSet) claim(line int, label string, row *tagfile.Row) bool {
	node := row.Node + row.Folder + row.Path + strings.Join(row.Include, "|")
	key := topic{name: row.Name}
	if row.Name == "" || row.Folder != "" || row.Include != nil {
		key.node = node
	}
	if s.nodes[pair{key, node}] {
		s.result.note(line, "%.80s is listed again: only the first is carried over", label)
		return false
	}
	s.nodes[pair{key, node}] = true
	wanted := key
	for s.topics[key] > 0 {
		s.topics[wanted]++
		key.name = fmt.Sprintf("%s-%d", wanted.name, s.topics[wanted])
	}
	if s.topics[key] = 1; key != wanted {
		row.Name = key.name
		s.result.note(line, "%.80s is also another node's name, so this one is called %s: choose a better name", label, row.Name)
	}
	return true
}

// validName keeps a valid name, and otherwise rewrites its parts as those from a server are.
func (r *Result) validName(name string) string {
	if name = norm.NFC.String(strings.TrimSpace(name)); name == "" || uns.CheckName(name) == nil {
		return name
	}
	return r.options.Names.Name("", strings.Split(name, ".")...).Text
}

// interval returns text as we write a duration, or "" if it is none.
func (r *Result) interval(line int, label, text string) string {
	if text == "" || r.list == nil && withoutVariables(text) != text {
		return text
	}
	d, err := quantity.Duration(text)
	if err != nil {
		r.note(line, "%.80s: the interval isn't carried over: %v", label, err)
		return ""
	}
	return d.String()
}

// withUnit gives a bare number the unit that its format implies.
func withUnit(text, unit string) string {
	if text == "" || strings.Trim(text, "0123456789.,") != "" {
		return text
	}
	return text + unit
}
