package ingest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// A search has words, each with the ways to spell it, in lower case. A tag must have every word.
type search [][]string

// namespaceIndex starts a node id as other tools write it. Ours has the namespace's URI there.
var namespaceIndex = regexp.MustCompile(`^ns=\d+;`)

func parseSearch(text string) (s search) {
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		spellings := []string{word, naming.Readable.Name("", strings.Split(word, ".")...).Text}
		if len(spellings[1]) < len([]rune(word)) { // it has lost signs, and would find too much
			spellings = spellings[:1]
		}
		if namespaceIndex.MatchString(word) {
			spellings = append(spellings, namespaceIndex.ReplaceAllString(word, ";"))
		}
		// A topic may be MQTT's, or that of the tag's quality.
		topic := strings.ReplaceAll(strings.Trim(word, `"',`), "/", ".")
		if location, _, name, ok := uns.SplitTopic(topic); ok {
			s = append(s, []string{uns.Prefix + location + "._"})
			spellings = []string{"\n" + name + "\n", "\n" + name + "."}
		}
		s = append(s, spellings)
	}
	return s
}

func (s search) finds(topic spool.Topic, title, node string) bool {
	if s == nil {
		return true
	}
	whole := uns.Topic{Location: topic.Location, Contract: topic.Contract, Name: topic.Name}.String()
	text := strings.ToLower(strings.Join([]string{topic.Source, topic.Name, title, unescape(topic.Name), node, whole}, "\n"))
	for _, spellings := range s {
		if !slices.ContainsFunc(spellings, func(word string) bool { return strings.Contains(text, word) }) {
			return false
		}
	}
	return true
}

// unescape undoes uns.Escape at each level of a name, which gives the server's own spelling.
func unescape(name string) string {
	levels := strings.Split(name, ".")
	for i, level := range levels {
		at := strings.LastIndex(level, "--x")
		if at < 0 {
			continue
		}
		letters, codes := []rune(level[:at]), strings.Split(level[at+len("--x"):], "x")
		for j, letter := range letters {
			if letter == '_' && len(codes) > 0 {
				code, _ := strconv.ParseInt(codes[0], 16, 32) // a name that only looks escaped is still found as it stands
				letters[j], codes = rune(code), codes[1:]
			}
		}
		levels[i] = string(letters)
	}
	return strings.Join(levels, ".")
}
