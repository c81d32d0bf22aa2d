package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
)

const maxPathLevels = 64 // as deep as a folder is walked

// Path is a browse path in one spelling: names with / between them, in which \ stands before a sign
// that would otherwise mean something. The zero Path is none.
type Path string

// Here is the Path that stays where it starts.
const Here Path = "."

var pathEscaper = strings.NewReplacer(`\`, `\\`, `/`, `\/`, `=`, `\=`)

// PathOf returns the Path through the given browse names.
func PathOf(names []string) Path {
	if len(names) == 0 {
		return Here
	}
	escaped := make([]string, len(names))
	for i, name := range names {
		if escaped[i] = pathEscaper.Replace(name); name == "." || strings.HasPrefix(name, "#") {
			escaped[i] = `\` + escaped[i]
		}
	}
	return Path(strings.Join(escaped, "/"))
}

// ParsePath reads a browse path as people write it. Slashes at its ends don't count.
func ParsePath(text string) (Path, error) {
	if _, err := opcua.ParseNodeID(text); err == nil {
		return "", fmt.Errorf("%.80s is a node id: write it as `node`, or give browse names, such as Hydraulics/Pressure", text)
	}
	names := Path(text).Names()
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("this is empty: give browse names, such as Hydraulics/Pressure")
	case len(names) > maxPathLevels || len(text) > maxName:
		return "", fmt.Errorf("a path has at most %d levels and %d bytes", maxPathLevels, maxName)
	}
	return PathOf(names), nil
}

// Names returns the browse names. A backslash that escapes nothing stands for itself.
func (p Path) Names() []string {
	var names []string
	for rest := string(p); rest != ""; {
		var name []byte
		end := 0
		for ; end < len(rest) && rest[end] != '/'; end++ {
			if rest[end] == '\\' && end+1 < len(rest) && strings.Contains(`\/.#=`, rest[end+1:end+2]) {
				end++
			}
			name = append(name, rest[end])
		}
		if written := rest[:end]; written == string(name) && written != "" && written != "." {
			names = append(names, written)
		} else if written != string(name) {
			names = append(names, string(name))
		}
		rest = rest[min(end+1, len(rest)):]
	}
	return names
}

// Address is a node, or what a Path leads to from it. It is comparable.
type Address struct {
	Node opcua.NodeID
	Path Path
}

// Below returns what p leads to from a.
func (a Address) Below(p Path) Address {
	switch {
	case p == Here:
	case a.Path == "":
		a.Path = p
	default:
		a.Path += "/" + p
	}
	return a
}

// IsZero reports whether a names nothing.
func (a Address) IsZero() bool { return a.Node.IsZero() }

// String returns the node id, or the path and where it starts.
func (a Address) String() string {
	switch {
	case a.Path == "":
		return a.Node.String()
	case a.Node == opcua.ObjectsFolder():
		return string(a.Path)
	}
	return fmt.Sprintf("%s below %s", a.Path, a.Node)
}

func (v value) browsePath() Path {
	text := v.serverText()
	if v.Kind != tree.Scalar {
		return ""
	}
	path, err := ParsePath(text)
	if err != nil {
		v.fail("%v", err)
	}
	return path
}

// nodeOrPath reads the keys node and path, of which s needs one.
func (s section) nodeOrPath(example string) (opcua.NodeID, Path) {
	s.either("node", "path")
	if path := s.get("path"); path.given() || s.excuses("path") {
		return opcua.NodeID{}, path.browsePath()
	}
	if !s.get("node").given() && !s.excuses("node") {
		s.failAt(s.Line, fmt.Sprintf("%s needs node or path, as in `node: %s` or `path: Hydraulics/Pressure`", s.what, example))
	}
	return s.get("node").node(), ""
}

// address reads a node id, or {path: NAMES} below m's root.
func (v value) address(m *Machine) Address {
	if v.Kind != tree.Map {
		return Address{Node: v.node()}
	}
	return m.Address(v.section(addressShape).nodeOrPath(exampleNode))
}
