package check

import (
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
)

// judgeValue reports a tag whose values are Good, and yet of no use. It returns false for any other.
func (s *source) judgeValue(item opcua.Item, watched opcua.Watched) bool {
	const children = "If `uabridge browse` shows child nodes below it, name it as a `folder` to get those"
	at, name := s.lines[item.Key], tags.Title(item.Key)
	switch {
	case watched.Undecodable[item.Key]:
		s.addAt(Problem, at, "%s (%s) can't be decoded, so each of its values is lost in a gap: it doesn't fit the server's own "+
			"definition of its type, or is past a limit of size. %s; otherwise correct the type on the server, or remove the tag",
			name, item.Node, children)
	case watched.Opaque[item.Key]:
		s.addAt(Warning, at, "%s (%s) has a structure that the server doesn't describe, so that arrives as bytes in base64. %s; "+
			"otherwise have the server publish its data types", name, item.Node, children)
	default:
		return false
	}
	return true
}
