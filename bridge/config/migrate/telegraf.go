package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

var (
	tomlInert = regexp.MustCompile(`(?s)""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#[^\n]*`)

	telegrafAdvice = map[string]string{
		"certificate": "to keep this identity, name its files with the top-level certificate and key",
		"starlark":    "give tags a scale where it computes one",
		"outputs":     "values go to the UNS",
		"defaulttags": "put what they say into the tags' names",
		"tags":        "put what they say into the tags' names",
	}
)

func (r *Result) readTelegraf(text string) error {
	if err := checkNesting(text, tomlInert); err != nil {
		return err
	}
	text = quoteVariables(text)
	var file map[string]any
	if _, err := toml.Decode(text, &file); err != nil {
		e, _ := errors.AsType[toml.ParseError](err) // its message may quote a password
		return input.Errorf(max(e.Position.Line, 1), `this isn't valid TOML: look for a missing quote, comma or bracket, `+
			`a key that is set twice, or a variable that stands for more than one value`)
	}
	root := &settings{Node: fromTOML("", file)}
	inputs, scalings := root.take("inputs"), r.readTelegrafScalings(root.take("processors"))
	for _, plugin := range inputs.take("opcua").each() {
		poll := cmp.Or(plugin.text("interval"), root.take("agent").text("interval"), "10s")
		telegrafInput{r, plugin, "opcua", scalings}.read(poll)
	}
	for _, plugin := range inputs.take("opcua_listener").each() {
		telegrafInput{r, plugin, "opcua_listener", scalings}.read("")
	}
	r.noteRest(root, telegrafAdvice)
	return nil
}

// fromTOML gives nodes without lines: the parser doesn't tell them.
func fromTOML(key string, value any) tree.Node {
	n := tree.Node{Kind: tree.List}
	switch value := value.(type) {
	case map[string]any:
		n.Kind = tree.Map
		for _, key := range slices.Sorted(maps.Keys(value)) {
			item := fromTOML(key, value[key])
			item.Key = key
			n.Items = append(n.Items, item)
		}
	case []map[string]any:
		for _, item := range value {
			n.Items = append(n.Items, fromTOML(key, item))
		}
	case []any:
		for _, item := range value {
			n.Items = append(n.Items, fromTOML(key, item))
		}
	default:
		n.Kind, n.Text = tree.Scalar, braced(key, fmt.Sprint(value))
	}
	return n
}

// telegrafInput is one plugin.
type telegrafInput struct {
	*Result
	plugin   *settings
	kind     string // also the default name of its metric
	scalings []telegrafScaling
}

// read takes how often the plugin reads, or "" if it subscribes.
func (r telegrafInput) read(poll string) {
	plugin := r.plugin
	c := connection{Endpoint: cmp.Or(plugin.text("endpoint"), "opc.tcp://localhost:4840")}
	c.Interval = r.interval(0, plugin.path, withUnit(poll, "s"))
	r.secure(&c, 0, plugin.text("security_policy"), plugin.text("security_mode"))
	switch strings.ToLower(plugin.text("auth_method")) {
	case "username":
		if c.Username, c.Password = plugin.text("username"), plugin.text("password"); c.Username == "" {
			r.note(0, "to do: %s logs in as a user, but names none. Give the source username and password_file", plugin.path)
		}
	case "certificate":
		r.note(0, "to do: %s logs in with a certificate. Name its files with user_certificate and user_key", plugin.path)
	}
	switch strings.ToLower(plugin.text("timestamp")) {
	case "server":
		c.Timestamp = "server"
	case "gather":
		r.note(0, "not carried over: %s.timestamp: values keep the time that the server gives them", plugin.path)
	}
	tags := r.tagsOf(0, c)
	for _, node := range plugin.take("nodes").each() {
		r.addNode(tags, node, &settings{})
	}
	for _, group := range plugin.take("group").each() {
		for _, node := range group.take("nodes").each() {
			r.addNode(tags, node, group)
		}
	}
	browse := plugin.take("browse")
	for _, rule := range browse.take("paths").each() {
		r.addBrowseRule(tags, cmp.Or(browse.text("root"), "i=85"), rule)
	}
	if events := plugin.take("events"); events.Kind != tree.Null {
		events.takeAll()
		r.leaveOut(0, "%s: list the nodes that raise them under the source's events", events.path)
	}
}

func (r telegrafInput) addNode(tags *tagSet, node, group *settings) {
	inherited := func(key string) string { return cmp.Or(node.text(key), group.text(key)) }
	namespace := "ns=" + inherited("namespace")
	if uri := inherited("namespace_uri"); uri != "" && node.text("namespace") == "" {
		namespace = "nsu=" + strings.NewReplacer("%", "%25", ";", "%3B").Replace(uri)
	}
	monitoring := node.take("monitoring_params")
	row := tagfile.Row{
		Node:     cmp.Or(node.text("id"), namespace+";"+inherited("identifier_type")+"="+node.text("identifier")),
		Name:     node.text("name"),
		Unit:     cmp.Or(telegrafUnit(node), telegrafUnit(group), telegrafUnit(r.plugin)),
		Interval: withUnit(cmp.Or(monitoring.text("sampling_interval"), group.text("sampling_interval")), "s"),
	}
	if filter := monitoring.take("data_change_filter"); strings.EqualFold(filter.peek("deadband_type").Text, "Absolute") {
		filter.take("deadband_type")
		row.Deadband = filter.text("deadband_value")
	}
	if scale := scaleOf(r.scalings, cmp.Or(r.plugin.text("name_override"), r.metric(group), r.kind), row.Name); scale.usable() {
		scale.applyTo(&row)
	} else {
		r.leaveOut(0, "%.80s: its scaling lacks a plain number, or makes all values the same: add the tag with a scale by hand", row.Name)
		return
	}
	if prefix := r.metric(group); row.Name == "" {
		row.Name = tags.nameFromID(row.Node)
	} else if prefix != "" {
		row.Name = prefix + "." + row.Name
	}
	tags.add(0, row)
}

// metric returns the name that the user gave the metric of a group or a browse rule, or "".
func (r telegrafInput) metric(group *settings) string {
	name := cmp.Or(group.text("name"), r.plugin.text("name_override", "name"))
	if name == r.kind {
		return ""
	}
	return name
}

// telegrafUnit returns the metric tag "unit", from a table or from the older list of pairs.
func telegrafUnit(s *settings) string {
	isUnit := func(n tree.Node) bool { return n.Key == "unit" || len(n.Items) == 2 && n.Items[0].Text == "unit" }
	for _, key := range []string{"default_tags", "tags"} {
		if at := slices.IndexFunc(s.peek(key).Items, isUnit); at >= 0 {
			unit := s.take(key).child(at)
			if pair := unit.each(); len(pair) == 2 {
				return pair[1].Text
			}
			return unit.Text
		}
	}
	return ""
}

func (r telegrafInput) addBrowseRule(tags *tagSet, root string, rule *settings) {
	pattern := rule.text("pattern")
	include, exact := includeOf(pattern)
	if include == nil {
		r.leaveOut(0, "%s: the pattern %.80q is empty or has too many alternatives: write it as a folder with include", rule.path, pattern)
		return
	}
	if !exact {
		r.note(0, "the pattern %.80q may bring more now: include has no ? or [ ], so * stands for them", pattern)
	}
	if len(r.scalings) > 0 {
		r.note(0, "to do: processors.scale isn't applied to what the pattern %.80q finds: list those tags with a scale", pattern)
	}
	if slices.Contains(include, "**.**") {
		include = nil
	}
	tags.add(0, tagfile.Row{Folder: root, Name: r.metric(rule), Include: include, Unit: cmp.Or(telegrafUnit(rule), telegrafUnit(r.plugin))})
}
