package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// maxNamed is how many tags of one source a change names.
const maxNamed = 5

// Changes says in short phrases how next differs from c. It names keys and never their values, which
// may be secrets. A line that has only moved is no change.
func (c *Config) Changes(next *Config) []string {
	var changes []string
	for _, key := range changedKeys(*c, *next, "Path", "Brokers", "Sources", "Calls") {
		changes = append(changes, key+" changed")
	}
	return slices.Concat(changes,
		changesOf(c.Brokers, next.Brokers, func(d Destination) string { return "destination " + d.Name },
			func(a, b Destination) []string { return changedPhrase(changedKeys(a, b)) }),
		changesOf(c.Sources, next.Sources, func(s Source) string { return "source " + s.Name }, sourceChanges),
		changesOf(c.Calls, next.Calls, func(c Call) string { return "call " + c.Name },
			func(a, b Call) []string { return changedPhrase(changedKeys(a, b)) }))
}

func changedPhrase(keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	return []string{strings.Join(keys, ", ") + " changed"}
}

// pairUp visits the items that have one name in both lists, and returns the names that only one has.
func pairUp[T any](before, after []T, name func(T) string, visit func(name string, a, b T)) (added, removed []string) {
	left := map[string][]int{} // several tags may lack a name and share a node
	for i, item := range before {
		left[name(item)] = append(left[name(item)], i)
	}
	for _, item := range after {
		if n := name(item); len(left[n]) > 0 {
			visit(n, before[left[n][0]], item)
			left[n] = left[n][1:]
		} else {
			added = append(added, n)
		}
	}
	for n, indexes := range left {
		removed = append(removed, slices.Repeat([]string{n}, len(indexes))...)
	}
	slices.Sort(removed)
	return added, removed
}

func changesOf[T any](before, after []T, name func(T) string, differences func(a, b T) []string) (changes []string) {
	added, removed := pairUp(before, after, name, func(name string, a, b T) {
		for _, difference := range differences(a, b) {
			changes = append(changes, name+": "+difference)
		}
	})
	for _, name := range added {
		changes = append(changes, name+" added")
	}
	for _, name := range removed {
		changes = append(changes, name+" removed")
	}
	return changes
}

func sourceChanges(a, b Source) []string {
	changes := changedPhrase(changedKeys(a, b, "Tags", "Notes", "IntervalWritten"))
	var changed []string
	added, removed := pairUp(a.Tags, b.Tags, tagLabel, func(name string, a, b Tag) {
		if !alike(reflect.ValueOf(a), reflect.ValueOf(b)) {
			changed = append(changed, name)
		}
	})
	for i, names := range [][]string{added, changed, removed} {
		if len(names) == 0 {
			continue
		}
		phrase := fmt.Sprintf("tags %s: %s", []string{"added", "changed", "removed"}[i], strings.Join(names[:min(len(names), maxNamed)], ", "))
		if len(names) > maxNamed {
			phrase += fmt.Sprintf(" and %d more", len(names)-maxNamed)
		}
		changes = append(changes, phrase)
	}
	return changes
}

func tagLabel(t Tag) string {
	label := cmp.Or(t.Name, string(t.Path))
	if label == "" {
		label = t.Node.String()
	}
	if t.Machine != nil {
		return t.Machine.Location + "/" + label
	}
	return label
}

var (
	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	// keysOfFields has those fields whose key isn't their name in snake case.
	keysOfFields = map[string]string{"CAFile": "ca_file", "ServerTime": "timestamp", "ReadableNames": "names", "Authorization": "login"}
)

// changedKeys compares two structs field by field, so that a key that is added later is covered.
func changedKeys[T any](a, b T, except ...string) (keys []string) {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	for i := range x.NumField() {
		if name := x.Type().Field(i).Name; !slices.Contains(except, name) && !alike(x.Field(i), y.Field(i)) {
			keys = append(keys, cmp.Or(keysOfFields[name], strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2"))))
		}
	}
	return keys
}

// alike is reflect.DeepEqual without positions, and with TLS settings compared by what they hold.
func alike(a, b reflect.Value) bool {
	var parts int
	part := reflect.Value.Index
	switch kind := a.Kind(); {
	case a.Type() == reflect.TypeFor[Position]():
		return true
	case a.Type() == reflect.TypeFor[*tls.Config]():
		x, _ := reflect.TypeAssert[*tls.Config](a)
		y, _ := reflect.TypeAssert[*tls.Config](b)
		return sameTLS(x, y)
	case kind == reflect.Pointer || kind == reflect.Interface:
		return a.IsNil() == b.IsNil() && (a.IsNil() || a.Elem().Type() == b.Elem().Type() && alike(a.Elem(), b.Elem()))
	case kind == reflect.Map:
		return a.Len() == b.Len() && !slices.ContainsFunc(a.MapKeys(), func(key reflect.Value) bool {
			return !b.MapIndex(key).IsValid() || !alike(a.MapIndex(key), b.MapIndex(key))
		})
	case kind == reflect.Struct:
		parts, part = a.NumField(), reflect.Value.Field
	case kind == reflect.Slice:
		if parts = a.Len(); parts != b.Len() {
			return false
		}
	default:
		return !a.Comparable() || a.Equal(b)
	}
	for i := range parts {
		if !alike(part(a, i), part(b, i)) {
			return false
		}
	}
	return true
}
