package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

var reservedContracts = []string{
	uns.ContractQuality, uns.ContractGap, uns.ContractStatus, uns.ContractEvent,
	uns.ContractRecord, uns.ContractRequest, uns.ContractReply, "_outcome", uns.ContractHeartbeat, uns.ContractRecovered,
}

// tagList gathers the tags of a source, or of one of its machines.
type tagList struct {
	source   *Source
	machine  *Machine
	interval time.Duration
	// These give the index in the source's tags. A contract doesn't keep names apart: _quality knows only the name.
	named   map[string]int
	unnamed map[Address]int // tags whose name only the server knows
}

func readTags(s section, source *Source, m *Machine, interval time.Duration) {
	list := tagList{source: source, machine: m, interval: interval, named: map[string]int{}, unnamed: map[Address]int{}}
	for _, v := range s.get("tags").list() {
		list.add(v.orNode().section(tagShape))
	}
	for _, v := range s.get("tag_files").list() {
		list.addFile(v)
	}
}

// add returns false once there are too many.
func (l *tagList) add(s section) bool {
	if s.tags++; s.tags == maxTags+1 {
		s.failAt(s.Line, fmt.Sprintf("one bridge takes at most %d tags: share the sources among several", maxTags))
	}
	if s.tags > maxTags {
		return false
	}
	tag, tags := readTag(s, l.interval), l.source.Tags
	tag.Machine, tag.Poll = l.machine, s.get("poll").polling(l.source.Poll)
	l.source.IntervalWritten = l.source.IntervalWritten || s.get("interval").given()
	first := len(tags)
	switch {
	case tag.Folder || tag.Node.IsZero() && tag.Path == "":
	case tag.Name != "":
		first = claim(l.named, tag.Name, first)
	case !s.get("name").given():
		first = claim(l.unnamed, Address{tag.Node, tag.Path}, first)
	}
	if first < len(tags) {
		s.failAt(s.Line, fmt.Sprintf("%s would share its name with the tag at %s: remove one, or give it another name",
			cmp.Or(tag.Name, string(tag.Path), tag.Node.String()), tags[first].At))
	}
	if len(tags) == cap(tags) {
		tags = slices.Grow(tags, len(tags)) // append grows a long slice by only a quarter
	}
	l.source.Tags = append(tags, tag)
	return true
}

// claim returns who came first with key.
func claim[K comparable](owners map[K]int, key K, owner int) int {
	if first, taken := owners[key]; taken {
		return first
	}
	owners[key] = owner
	return owner
}

func readTag(s section, interval time.Duration) Tag {
	tag := Tag{
		At:          s.at(),
		Name:        s.get("name").checked(checkName),
		Contract:    cmp.Or(s.get("contract").checked(checkContract), uns.ContractRaw),
		Interval:    s.get("interval").duration(interval),
		Deadband:    parsed(s.get("deadband"), 0, s.parseDeadband),
		BrowseName:  s.get("browse_name").serverText(),
		Include:     s.get("include").patterns(),
		Exclude:     s.get("exclude").patterns(),
		Unit:        s.get("unit").checked(checkText),
		Description: s.get("description").checked(checkText),
		Rules:       readRules(s),
	}
	s.either("node", "folder")
	s.either("folder", "path")
	if !s.get("path").given() && !s.excuses("path") {
		s.requires("include", "folder")
		s.requires("exclude", "folder")
	}
	if folder := s.get("folder"); folder.given() {
		tag.Node, tag.Folder = folder.node(), true
	} else if !s.excuses("folder") {
		tag.Node, tag.Path = s.nodeOrPath(exampleNode)
		tag.Folder = tag.Path == Here || len(tag.Include)+len(tag.Exclude) > 0
	}
	return tag
}

// polling also takes what a spreadsheet makes of true and false.
func (v value) polling(otherwise opcua.Polling) opcua.Polling {
	return parsed(v, otherwise, func(text string) (opcua.Polling, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1", "x", "wahr":
			return opcua.PollAlways, nil
		case "false", "no", "off", "0", "falsch":
			return opcua.PollNever, nil
		}
		return otherwise, fmt.Errorf("%.60q is neither true nor false. How often a tag is read goes under `interval`", text)
	})
}

// serverText is text that must equal a server's, spaces and all.
func (v value) serverText() string {
	if v.MayBeCut() {
		v.fail("%s may be cut short. %s", v.Text, cutAdvice)
	}
	text, _ := v.exact()
	return text
}

func (v value) patterns() []string {
	if !v.given() {
		return nil
	}
	var patterns []string
	for _, item := range v.list() {
		if item.text() != "" {
			patterns = append(patterns, item.serverText())
		}
	}
	return patterns
}

func (f *file) parseDeadband(text string) (float64, error) {
	if strings.HasSuffix(text, "%") {
		return 0, fmt.Errorf("%s is relative: write the least change in the tag's own unit, such as 0.5", text)
	}
	return quantity.Number(text, f.groupers)
}

// maxName leaves a topic far below what a broker takes as a record's key.
const maxName = 4096

func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("this name has %d bytes, and the limit is %d", len(name), maxName)
	}
	return uns.CheckName(name)
}

func checkContract(contract string) error {
	if slices.Contains(reservedContracts, strings.ToLower(contract)) {
		return fmt.Errorf("the bridge keeps %s for its own messages: use _raw, or a contract such as _historian", contract)
	}
	return uns.CheckContract(contract)
}
