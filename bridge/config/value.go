package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
)

// value is what stands under a key, in YAML or in a tag file's column. One that is left out is Null,
// and its readers return their default.
type value struct {
	*file
	tree.Node
}

func (v value) given() bool  { return v.Kind != tree.Null }
func (v value) at() Position { return Position{v.name, v.Line} }

func (v value) fail(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if v.Key != "" {
		message = v.Key + ": " + message
	}
	v.failAt(v.Line, message)
}

// list takes a single value as a list of one, and skips empty entries.
func (v value) list() []value {
	items := v.Items
	if v.Kind != tree.List {
		items = []tree.Node{v.Node}
	}
	values := make([]value, 0, len(items))
	for _, item := range items {
		if item.Key = v.Key; item.Kind != tree.Null {
			values = append(values, value{v.file, item})
		}
	}
	return values
}

// exact returns a scalar with its spaces. ok is false if there is none, or a mistake was noted.
func (v value) exact() (text string, ok bool) {
	switch {
	case !v.given():
		return "", false
	case v.Kind != tree.Scalar:
		v.fail("this takes one value. If it has brackets or a colon, put 'single quotes' around it")
		return "", false
	case v.expands && strings.Contains(v.Text, "${"):
		return v.expand()
	}
	return strings.Clone(v.Text), true // or it would keep a whole row or file in memory
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

func (v value) expand() (text string, ok bool) {
	ok = true
	return variable.ReplaceAllStringFunc(v.Text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := strings.Trim(match, "${}")
		text, set := os.LookupEnv(name)
		if name == "" {
			v.fail("${ must be followed by a variable's name and }. For the signs themselves, write $${")
		} else if !set {
			v.fail("the environment variable %s is not set", name)
		}
		ok = ok && set
		return text
	}), ok
}

// parsed reads a value with parse, or returns otherwise.
func parsed[T any](v value, otherwise T, parse func(string) (T, error)) T {
	text, ok := v.exact()
	if !ok {
		return otherwise
	}
	if text = strings.TrimSpace(text); text == "" {
		v.fail("this is empty: give it a value, or leave the key out")
		return otherwise
	}
	result, err := parse(text)
	if err != nil {
		v.fail("%v", err)
		return otherwise
	}
	return result
}

// checked returns text that check accepts, or "".
func (v value) checked(check func(string) error) string {
	return parsed(v, "", func(text string) (string, error) { return text, check(text) })
}

func (v value) text() string { return v.checked(func(string) error { return nil }) }

// oneOf returns the choice as it is spelled here.
func (v value) oneOf(choices ...string) string {
	return parsed(v, "", func(text string) (string, error) {
		if choice := spell.Find(text, choices); choice != "" {
			return choice, nil
		}
		return "", fmt.Errorf("%.60q is unknown: %s", text, spell.Suggest(text, choices))
	})
}

func (v value) duration(otherwise time.Duration) time.Duration {
	return parsed(v, otherwise, quantity.Duration)
}

// span is a duration that can't be zero.
func (v value) span(otherwise time.Duration) time.Duration {
	return parsed(v, otherwise, func(text string) (time.Duration, error) {
		d, err := quantity.Duration(text)
		if err == nil && d < time.Millisecond {
			err = fmt.Errorf("%s is too short: the least is 1ms", text)
		}
		return d, err
	})
}

const cutAdvice = "YAML takes # for the start of a comment. If it belongs to the value, put 'single quotes' around that; " +
	"if not, write a space and a word after the #"

func (v value) node() opcua.NodeID {
	text, ok := v.exact()
	if !ok {
		return opcua.NodeID{}
	}
	id, err := opcua.ParseNodeID(text)
	switch {
	case err != nil && !strings.ContainsAny(text, "=;|#") && strings.ContainsFunc(text, unicode.IsLetter):
		v.fail("%v. For a browse path, write {path: %.80s}", err, text)
	case err != nil:
		v.fail("%v", err)
	case id.IsZero():
		v.fail("%s names no node: `uabridge browse` shows a server's node ids", text)
	case v.MayBeCut() && strings.Contains(";"+id.String(), ";s="):
		v.fail("%s may be cut short. %s", text, cutAdvice)
	}
	return id
}
