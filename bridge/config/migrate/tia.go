package migrate

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/table"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/opcua"
)

// tiaTag is a PLC tag or a data block, from any of TIA Portal's exports.
type tiaTag struct {
	line                      int
	name, comment, accessible string
	block                     bool
}

func (r *Result) readTIA(t *table.Table) error {
	var tags []tiaTag
	name, comment, accessible := column(t, "Name"), column(t, "Comment"), column(t, "Hmi Accessible")
	for row := range r.tagRows(t, name, column(t, "Logical Address")) {
		tags = append(tags, tiaTag{line: row.Line, name: name(row), comment: comment(row), accessible: accessible(row)})
	}
	return r.addTIATags(tags)
}

// tiaElement is a Tag as the tag table's own export has it, or a tag or a block as Openness writes it.
type tiaElement struct {
	Text       string `xml:",chardata"`
	Remark     string `xml:"remark,attr"`
	Accessible string `xml:"hmiAccessible,attr"`

	Name     string   `xml:"AttributeList>Name"`
	External string   `xml:"AttributeList>ExternalAccessible"`
	OverUA   string   `xml:"AttributeList>DBAccessibleFromOPCUA"`
	Comments []string `xml:"ObjectList>MultilingualText>ObjectList>MultilingualTextItem>AttributeList>Text"`
}

func (r *Result) readTIADocument(text string) error {
	r.list = r.newTagSet()
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var tags []tiaTag
	for depth := 0; ; {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		switch token := token.(type) {
		case xml.StartElement:
			kind := token.Name.Local
			block := kind == "SW.Blocks.GlobalDB" || kind == "SW.Blocks.InstanceDB" || kind == "SW.Blocks.ArrayDB"
			if !block && kind != "Tag" && kind != "SW.Tags.PlcTag" {
				depth++
				break
			}
			var e tiaElement
			err = decoder.DecodeElement(&e, &token)
			tags = append(tags, tiaTag{
				line: line, name: strings.TrimSpace(cmp.Or(e.Name, e.Text)), block: block,
				comment: cmp.Or(append(e.Comments, e.Remark)...), accessible: cmp.Or(e.Accessible, e.External, e.OverUA),
			})
		case xml.EndElement:
			depth--
		}
		switch line, _ = decoder.InputPos(); {
		case errors.Is(err, io.EOF):
			return r.addTIATags(tags)
		case err != nil:
			return input.Errorf(line, "this isn't valid XML (%.200v): export it again", err)
		case depth > tree.MaxDepth:
			return tree.TooDeep(line)
		}
	}
}

func (r *Result) addTIATags(tags []tiaTag) error {
	locate, err := r.tiaLocator(len(tags) > 0 && tags[0].block)
	if err != nil {
		return err
	}
	for _, tag := range tags {
		name := tag.name
		if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' { // as a program spells it
			name = name[1 : len(name)-1]
		}
		switch node, err := locate(name); {
		case name == "":
			r.leaveOut(tag.line, "a tag has no name")
		case r.options.Variables == nil && isFalse(tag.accessible):
			r.leaveOut(tag.line, "%.80s isn't accessible from HMI and OPC UA: allow that in TIA Portal", name)
		case err != nil:
			r.leaveOut(tag.line, "%.80s: %v", name, err)
		case tag.block:
			r.list.add(tag.line, tagfile.Row{Folder: node, Name: name, Comment: tag.comment})
		default:
			r.list.add(tag.line, tagfile.Row{Node: node, Name: name, Comment: tag.comment})
		}
	}
	return nil
}

type locator func(name string) (node string, err error)

// tiaLocator returns a function that gives the node id of a tag or a data block.
func (r *Result) tiaLocator(blocks bool) (locator, error) {
	if r.options.Variables == nil {
		r.note(0, "the node ids are an S7-1500's. For another server, add: --match SOURCE")
		return func(name string) (string, error) { return `ns=3;s="` + name + `"`, nil }, nil
	}
	nodes, err := r.options.Variables()
	byName := map[string][]opcua.NodeID{}
	for _, node := range nodes {
		if node.Variable || blocks {
			byName[node.BrowseName] = append(byName[node.BrowseName], node.ID)
		}
	}
	return func(name string) (string, error) {
		switch ids := byName[name]; len(ids) {
		case 0:
			return "", fmt.Errorf("none of the server's %d variable names is this one", len(byName))
		case 1:
			return ids[0].String(), nil
		default:
			return "", fmt.Errorf("%d of the server's variables have this name, such as %s and %s: add the right one by hand", len(ids), ids[0], ids[1])
		}
	}, err
}
