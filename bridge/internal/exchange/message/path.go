package message

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Has reports whether there is a member of that name, even if it is null.
func (o Object) Has(name string) bool {
	return slices.ContainsFunc(o, func(m Member) bool { return m.Name == name })
}

// Find returns what a path of names and array indexes leads to, or nil if that is nothing or null.
// A name may itself hold the dots that stand between them.
func Find(value json.RawMessage, path string) (json.RawMessage, error) {
	members, err := children(value)
	for _, m := range members {
		if m.Name == path {
			return members.Get(path), nil
		}
	}
	for _, m := range members {
		if rest, ok := strings.CutPrefix(path, m.Name+"."); ok {
			if found, err := Find(m.JSON, rest); found != nil || err != nil {
				return found, err
			}
		}
	}
	return nil, err
}

// children returns an object's members, or an array's elements under their indexes.
func children(value json.RawMessage) (members Object, err error) {
	var elements []json.RawMessage
	switch {
	case strings.HasPrefix(string(value), "{"):
		return Parse(value)
	case strings.HasPrefix(string(value), "["):
		err = json.Unmarshal(value, &elements)
	}
	for i, element := range elements {
		members = append(members, Member{strconv.Itoa(i), element})
	}
	return members, err
}
