package tags

import (
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

// scope is where names must differ, whatever their contracts: _quality and gaps know only the name.
type scope struct {
	machine *config.Machine
	events  bool
}

// owner is who has a name.
type owner struct {
	*Entry
	node opcua.NodeID
}

// separate leaves each name to one tag.
func (r *Result) separate() {
	var order []scope
	scopes := map[scope][]*Entry{}
	for i := range r.Entries {
		e := &r.Entries[i]
		s := scope{e.Machine, e.Event != nil}
		if scopes[s] == nil {
			order = append(order, s)
		}
		scopes[s] = append(scopes[s], e)
	}
	for _, s := range order {
		if r.style == naming.Readable {
			separateReadable(scopes[s])
		}
		r.dropRepeats(scopes[s])
	}
}

func separateReadable(entries []*Entry) {
	var names []*naming.Name
	var owners []owner
	for _, e := range entries {
		for i := range e.Found {
			names, owners = append(names, &e.Found[i].Name), append(owners, owner{e, e.Found[i].Node})
		}
	}
	naming.Separate(names, func(i, j int) bool { return owners[i].identity() == owners[j].identity() })
}

// rank says who gets a name first. Single tags do, so that one can give a folder's variable settings
// of its own.
func rank(e *Entry, f *Found) int {
	switch {
	case !e.IsFolder():
		return 0
	case !f.secondary:
		return 1
	}
	return 2
}

func (r *Result) dropRepeats(entries []*Entry) {
	owners, parted := map[string]owner{}, map[string]owner{}
	for turn := range 3 {
		for _, e := range entries {
			e.Found = slices.DeleteFunc(e.Found, func(f Found) bool {
				if rank(e, &f) != turn {
					return false
				}
				own := owner{e, f.Node}
				first, taken := owners[f.Text]
				if !taken {
					owners[f.Text] = own
				} else if turn == 0 || first.identity() != own.identity() {
					r.reportSharedName(own, f.Text, first)
				}
				if !taken && f.Rules != nil && (f.Rules.Bits != nil || f.Rules.Elements) {
					parted[f.Text] = own
				}
				return taken
			})
		}
	}
	if len(parted) > 0 {
		r.dropParts(entries, parted)
	}
}

// dropParts keeps tags off the names of another tag's bits or elements.
func (r *Result) dropParts(entries []*Entry, parted map[string]owner) {
	for _, e := range entries {
		e.Found = slices.DeleteFunc(e.Found, func(f Found) bool {
			for whole, rest := range prefixes(f.Text) {
				if first, ok := parted[whole]; ok && hasPart(first.Tag, rest) {
					r.reportSharedName(owner{e, f.Node}, f.Text, first)
					return true
				}
			}
			return false
		})
	}
}

// prefixes yields a name cut at each of its dots.
func prefixes(name string) func(yield func(before, after string) bool) {
	return func(yield func(before, after string) bool) {
		for i := range len(name) {
			if name[i] == '.' && !yield(name[:i], name[i+1:]) {
				return
			}
		}
	}
}

func hasPart(tag *config.Tag, name string) bool {
	first, _, _ := strings.Cut(name, ".")
	for _, bit := range tag.Rules.Bits {
		if bit.Name == name {
			return true
		}
	}
	return tag.Rules.Elements && strings.Trim(first, "0123456789") == ""
}

func (r *Result) reportSharedName(own owner, name string, first owner) {
	r.report(own.Entry, 0, "%s would share the name %s with %s (%s): give one of them a `name` of its own", own.node, name, first.node, first.At)
}

func (o owner) identity() Identity { return Identify(o.node, o.Root.Namespace) }

// Identity is the same for a node whether its id names the namespace by index or by URI.
type Identity struct{ namespace, identifier string }

// Identify takes the URI that the id's namespace has, if that is given by index.
func Identify(node opcua.NodeID, namespace string) Identity {
	id := node.String()
	if !strings.HasPrefix(id, "ns=") {
		namespace = node.NamespaceURI()
	}
	return Identity{namespace, identifier(id)}
}

// identifier returns a node id's text without its namespace.
func identifier(id string) string {
	if strings.HasPrefix(id, "ns") {
		_, id, _ = strings.Cut(id, ";")
	}
	return id
}
