package migrate

import (
	"cmp"
	"slices"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

var benthosAdvice = map[string]string{
	"pipeline":                     "give tags their names, contracts, scales and units in the configuration",
	"output":                       "values go to the UNS",
	"servercertificatefingerprint": "it is a SHA3 digest. Accept the server's certificate with: uabridge trust",
	"usercertificate":              "save it and its key as files, and name them with user_certificate and user_key",
}

func (r *Result) readBenthos(text string) error {
	file, err := tree.Parse(text)
	if err != nil {
		return err
	}
	root := &settings{Node: file}
	r.findBenthosInputs(root)
	r.readBenthosConditions(file)
	r.noteRest(root, benthosAdvice)
	r.note(0, "names made by scripts aren't carried over: each variable is named by its entry's node id and its path below that")
	r.note(0, "an entry may be a folder, so each is written as one. `uabridge check` shows what it finds there")
	return nil
}

// findBenthosInputs looks at any depth: umh-core and the broker input both wrap them.
func (r *Result) findBenthosInputs(s *settings) {
	for i, item := range s.Items {
		if isBenthosInput(item) {
			r.readBenthosInput(s.child(i))
		} else if holdsBenthosInput(item) {
			r.findBenthosInputs(s.child(i))
		}
	}
}

// isBenthosInput tells it from the output of the same name.
func isBenthosInput(n tree.Node) bool {
	return n.Key == "opcua" && (&settings{Node: n}).index("nodeIDs") >= 0
}

func holdsBenthosInput(n tree.Node) bool {
	return isBenthosInput(n) || slices.ContainsFunc(n.Items, holdsBenthosInput)
}

func isTrue(text string) bool { return spell.Find(text, []string{"true", "yes", "on"}) != "" }

func (r *Result) readBenthosInput(in *settings) {
	c := connection{Endpoint: in.text("endpoint"), Username: in.text("username"), Password: in.text("password")}
	policy, mode := in.text("securityPolicy"), in.text("securityMode")
	if isTrue(in.text("insecure")) && policy+mode == "" {
		policy = "none"
	}
	r.secure(&c, in.Line, policy, mode)
	var interval string
	if isTrue(in.text("subscribeEnabled")) {
		interval = in.text("samplingInterval")
	} else {
		interval = cmp.Or(in.text("pollRate"), "1000")
	}
	c.Interval = r.interval(in.Line, in.path, withUnit(interval, "ms"))
	tags := r.tagsOf(in.Line, c)
	for _, entry := range in.take("nodeIDs").each() {
		if entry.MayBeCut() {
			r.note(entry.Line, "YAML takes # for a comment, so the node id ends before it: check %s", entry.Text)
		}
		tags.add(entry.Line, tagfile.Row{Folder: entry.Text, Name: tags.nameFromID(entry.Text)})
	}
}
