package config

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

// Hidden stands in place of a secret.
const Hidden = "(hidden)"

// Redacted is a configuration file that can be shown to others.
type Redacted struct {
	YAML    string   // without comments, which may hold an old password
	Secrets []string // what was taken out, and what the files with secrets hold
}

// Redact reads the file that Load would, even if it has mistakes. It hides the value of every key
// that it doesn't know, since that may be a misspelt password.
func Redact(path string) (Redacted, error) {
	path, text, err := find(path)
	if err != nil {
		return Redacted{}, err
	}
	root, err := parseYAML(text)
	if err != nil {
		return Redacted{YAML: "# The file is no valid YAML, so its secrets can't be told from the rest.\n"}, nil //nolint:nilerr // Load has the reason
	}
	r := &redactor{loader: loader{dir: filepath.Dir(path)}}
	shown, err := yaml.Marshal(r.node(root, "", byKey))
	return Redacted{string(shown), r.secrets}, err
}

type redactor struct {
	loader
	secrets []string
}

// A rule says what is shown of a part of the file.
type rule int

const (
	byKey      rule = iota // what known keys have, but for secrets
	usersKeys              // the user chooses the keys, such as the names of fields
	onlyFields             // a body's constants may be a login
	onlyKeys
)

var (
	rulesBelow = map[string]rule{
		"password": onlyKeys, "headers": onlyKeys, "body": onlyFields,
		"fields": usersKeys, "reply": usersKeys, "bits": usersKeys, "enum": usersKeys,
	}
	secretFiles  = []string{"password_file", "token_file", "key", "user_key"}
	fieldPattern = regexp.MustCompile(`^\$[A-Za-z_][\w.]*$`)
)

func isKnownKey(key string) bool {
	has := func(f form) bool { return slices.Contains(f.keys, key) }
	return slices.ContainsFunc(shapes, has) || has(webTLSShape)
}

func (r *redactor) node(n tree.Node, key string, by rule) *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode}
	switch n.Kind {
	case tree.Null:
		out.Tag = "!!null"
	case tree.Scalar:
		out.Value = r.scalar(n, key, by)
	case tree.List:
		out.Kind = yaml.SequenceNode
		if key == "key" { // a handshake's, which names fields
			key = ""
		}
		for _, item := range n.Items {
			out.Content = append(out.Content, r.node(item, key, by))
		}
	case tree.Map:
		out.Kind = yaml.MappingNode
		for _, item := range n.Items {
			name, below := item.Key, max(by, rulesBelow[item.Key])
			if by == byKey && !isKnownKey(name) {
				below = onlyKeys
			}
			// A comma, or a colon without its space, makes a key of a secret. So do braces around one.
			if key == "password" || below == onlyKeys && item.Kind == tree.Null && name != "password" {
				name = r.hide(name)
			}
			out.Content = append(out.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, r.node(item, item.Key, below))
		}
	}
	return out
}

func (r *redactor) scalar(n tree.Node, key string, by rule) string {
	switch {
	case by == onlyFields && fieldPattern.MatchString(n.Text) && !secretHeader.MatchString(key):
		return n.Text
	case by >= onlyFields:
		return r.hide(n.Text)
	case by == usersKeys:
		return n.Text
	case slices.Contains(secretFiles, key):
		return r.secretFile(n.Text)
	case key == "url":
		return r.address(n.Text)
	case slices.Contains([]string{"endpoint", "broker", "brokers", "listen"}, key) && strings.Contains(n.Text, "@"):
		at := strings.LastIndexByte(n.Text, '@')
		return r.hide(n.Text[:at]) + n.Text[at:]
	}
	return n.Text
}

// hide notes a text as it is written, with its variables filled in, and each part that could be a secret by itself.
func (r *redactor) hide(text string) string {
	for _, whole := range []string{text, expanded(text)} {
		r.secrets = append(r.secrets, whole)
		r.secrets = append(r.secrets, whole[strings.LastIndexAny(whole, " :")+1:]) // as in "Bearer …" and "user:…"
	}
	for _, name := range variable.FindAllString(text, -1) {
		r.secrets = append(r.secrets, expanded(name))
	}
	return Hidden
}

func expanded(text string) string {
	return variable.ReplaceAllStringFunc(text, func(name string) string { return os.Getenv(strings.Trim(name, "${}")) })
}

// secretFile shows the name only of a file that exists: people put the secret itself in its place.
func (r *redactor) secretFile(name string) string {
	data, err := input.Read(r.absolute(expanded(name)), maxSecretSize)
	if err != nil {
		return r.hide(name)
	}
	text, _ := input.Text(data) // a key in DER has no text that a log could hold
	for line := range strings.Lines(text) {
		r.secrets = append(r.secrets, strings.TrimPrefix(strings.TrimSpace(line), "Bearer "))
	}
	return name
}

// address shows only the server of a call: webhooks have their token in the path or the query.
func (r *redactor) address(text string) string {
	u, err := url.Parse(expanded(text))
	if err != nil || u.Host == "" || u.User == nil && strings.Contains(text, "@") {
		return r.hide(text)
	}
	password, _ := u.User.Password()
	r.secrets = append(r.secrets, password, u.User.String(), u.RequestURI())
	for _, values := range u.Query() {
		r.secrets = append(r.secrets, values...)
	}
	return u.Scheme + "://" + u.Host + "/" + Hidden
}
