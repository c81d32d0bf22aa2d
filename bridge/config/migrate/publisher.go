package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

var (
	jsonInert = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/`)
	timeSpan  = regexp.MustCompile(`^(?:(\d+)\.)?(\d+):(\d+):(\d+)(\.\d+)?$`)
)

func (r *Result) readPublisher(text string) error {
	if err := checkNesting(text, jsonInert); err != nil {
		return err
	}
	file, err := hujson.Parse([]byte(text + "\n")) // a last comment needs its line's end
	if err != nil {
		line := 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line) // the rest may quote a password
		return input.Errorf(line, "this isn't valid JSON: look for a missing double quote, comma or bracket")
	}
	root := &settings{Node: (&jsonLines{text: text, line: 1}).node(file)}
	for _, entry := range root.each() {
		r.readPublisherEntry(entry)
	}
	r.noteRest(root, nil)
	return nil
}

// jsonLines counts lines while values are visited in the file's order.
type jsonLines struct {
	text         string
	offset, line int
}

func (j *jsonLines) node(value hujson.Value) tree.Node {
	j.line += strings.Count(j.text[j.offset:value.StartOffset], "\n")
	j.offset = value.StartOffset
	n := tree.Node{Line: j.line}
	switch value := value.Value.(type) {
	case *hujson.Object:
		n.Kind = tree.Map
		for _, member := range value.Members {
			key, item := j.node(member.Name), j.node(member.Value)
			item.Key = key.Text
			n.Items = append(n.Items, item)
		}
	case *hujson.Array:
		n.Kind = tree.List
		for _, element := range value.Elements {
			n.Items = append(n.Items, j.node(element))
		}
	case hujson.Literal:
		if value.Kind() != 'n' {
			n.Kind, n.Text = tree.Scalar, value.String()
		}
	}
	return n
}

func (r *Result) readPublisherEntry(entry *settings) {
	c := connection{Endpoint: literal(entry.text("EndpointUrl"))}
	policy, mode := entry.text("EndpointSecurityPolicy"), entry.text("EndpointSecurityMode")
	if isFalse(entry.text("UseSecurity")) && policy+mode == "" {
		policy = "none"
	}
	r.secure(&c, entry.Line, policy, mode)
	switch strings.ToLower(entry.text("OpcAuthenticationMode")) {
	case "usernamepassword":
		entry.text("OpcAuthenticationPassword", "Password")
		if c.Username = literal(entry.text("OpcAuthenticationUsername", "UserName")); c.Username == "" {
			r.note(entry.Line, "to do: an encrypted login can't be read. Give the source username and password_file")
		}
	case "certificate":
		r.note(entry.Line, "to do: this server is logged in to with a certificate. Name its files with user_certificate and user_key")
	}
	tags := r.tagsOf(entry.Line, c)
	if old := entry.take("NodeId"); old.Kind != tree.Null {
		node := literal(cmp.Or(old.Text, old.text("Identifier")))
		tags.add(old.Line, tagfile.Row{Node: node, Name: tags.nameFromID(node)})
	}
	interval := publisherInterval(entry, "DataSetSamplingInterval")
	for _, node := range entry.take("OpcNodes").each() {
		r.addPublisherNode(tags, node, interval)
	}
}

func (r *Result) addPublisherNode(tags *tagSet, node *settings, interval string) {
	row := tagfile.Row{
		Node:     literal(cmp.Or(node.text("Id", "ExpandedNodeId"), node.Text)),
		Name:     literal(node.text("DisplayName")),
		Interval: cmp.Or(publisherInterval(node, "OpcSamplingInterval"), interval),
	}
	if row.Name == "" {
		row.Name = node.text("DataSetFieldId")
	}
	if row.Name == "" {
		row.Name = tags.nameFromID(row.Node)
	}
	// With these, the entry means something else than the value of the node that it names.
	for _, key := range []string{"EventFilter", "BrowsePath", "IndexRange", "AttributeId"} {
		if n := node.peek(key); n.Kind != tree.Null && n.Text != "Value" {
			node.takeAll()
			r.leaveOut(node.Line, "%.80s has %s: name the variable itself under tags, or a node that raises events under events",
				cmp.Or(row.Name, row.Node), key)
			return
		}
	}
	if strings.EqualFold(node.peek("DeadbandType").Text, "Absolute") {
		node.take("DeadbandType")
		row.Deadband = node.text("DeadbandValue")
	}
	tags.add(node.Line, row)
}

// publisherInterval reads key in milliseconds, or its twin as a .NET TimeSpan, which wins.
func publisherInterval(s *settings, key string) string {
	milliseconds, span := withUnit(s.text(key), "ms"), s.text(key+"Timespan")
	if m := timeSpan.FindStringSubmatch(span); m != nil {
		return fmt.Sprintf("0%sd%sh%sm0%s%ss", m[1], m[2], m[3], m[4], m[5])
	}
	return cmp.Or(span, milliseconds)
}

// literal keeps our configuration from taking text for a variable, as OPC Publisher doesn't.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }
