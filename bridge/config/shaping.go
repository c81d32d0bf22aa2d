package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/internal/shape"
)

const (
	exampleScale = "`scale: {from: [0, 27648], to: [0, 250]}`"
	maxTexts     = 1000 // of one enumeration
)

// readRules returns nil for a tag whose values stay as they are.
func readRules(s section) *shape.Rules {
	r := shape.Rules{
		Scale:    s.get("scale").scale(),
		Bits:     s.get("bits").bits(),
		Object:   s.get("structure").oneOf("fields", "object") == "object",
		Elements: s.get("array").oneOf("whole", "elements") == "elements",
	}
	r.Enum, r.Texts = s.get("enum").enum()
	s.either("scale", "bits")
	for _, key := range []string{"scale", "bits", "deadband"} {
		switch v := s.get(key); {
		case !v.given() || key == "deadband" && strings.Trim(v.Text, "0.,") == "":
		case r.Enum:
			v.fail("this is for numbers, and `enum` makes text: remove one")
		case r.Object:
			v.fail("this is for numbers, and `structure: object` makes one message of all fields: remove one")
		case r.Bits != nil && key == "deadband":
			v.fail("this would hide changes of the low bits: remove it")
		}
	}
	if r.Scale == nil && r.Bits == nil && !r.Enum && !r.Object && !r.Elements {
		return nil
	}
	return new(r)
}

func (v value) scale() *shape.Scale {
	if !v.given() {
		return nil
	}
	if v.Kind != tree.Map {
		v.fail("give two raw values and what they mean, as in %s. For a factor of 0.1, write {from: [0, 10], to: [0, 1]}", exampleScale)
		return nil
	}
	s := v.section(scaleShape)
	var scale shape.Scale
	var haveFrom, haveTo bool
	scale.From, haveFrom = s.need("from", "[0, 27648]").ends()
	if scale.To, haveTo = s.need("to", "[0, 250]").ends(); !haveFrom || !haveTo {
		return nil
	}
	if err := scale.Check(); err != nil {
		v.fail("%v", err)
		return nil
	}
	return &scale
}

// rangeDots also takes the ellipsis that a spreadsheet makes of three dots.
var rangeDots = regexp.MustCompile(`\.{2,3}|…`)

// ends reads [0, 250] or 0..250.
func (v value) ends() (ends [2]float64, ok bool) {
	if !v.given() {
		return ends, false
	}
	v.Key = "scale " + v.Key
	var texts []string
	for _, item := range v.list() {
		text := item.text()
		if text == "" {
			return ends, false
		}
		texts = append(texts, rangeDots.Split(text, 3)...)
	}
	if len(texts) != 2 {
		v.fail("give two numbers, as 0..250 or in YAML as [0, 250]. Between [ ], a fraction needs a point")
		return ends, false
	}
	for i, text := range texts {
		var err error
		if ends[i], err = quantity.Signed(strings.TrimSpace(text), v.groupers); err != nil {
			v.fail("%v", err)
			return ends, false
		}
	}
	return ends, true
}

// pairs reads {a: 1, b: 2}, or a=1|b=2, as values under their keys.
func (v value) pairs(example string) []value {
	items := v.Items
	if v.Kind == tree.Scalar {
		for pair := range strings.SplitSeq(v.text(), "|") {
			if key, text, _ := strings.Cut(pair, "="); strings.TrimSpace(pair) != "" {
				items = append(items, tree.Node{Kind: tree.Scalar, Line: v.Line, Key: strings.TrimSpace(key), Text: strings.TrimSpace(text)})
			}
		}
	}
	if len(items) == 0 || v.Kind == tree.List || slices.ContainsFunc(items, func(n tree.Node) bool { return n.Text == "" }) {
		v.fail("write it like %s", example)
		return nil
	}
	pairs := make([]value, len(items))
	for i, item := range items {
		pairs[i] = value{v.file, item}
	}
	return pairs
}

func (v value) bits() (bits []shape.Bit) {
	if !v.given() {
		return nil
	}
	for _, pair := range v.pairs("{ready: 0, fault: 3}, or in a tag file ready=0|fault=3") {
		bit := shape.Bit{Name: strings.Clone(pair.Key)}
		pair.Key = fmt.Sprintf("bits: %.60s", bit.Name)
		bit.Number = parsed(pair, 0, parseBit)
		switch err := checkName(bit.Name); {
		case err != nil:
			pair.fail("%v", err)
		case strings.Contains(bit.Name, ".") || strings.Contains(bit.Name, "--"):
			pair.fail("a bit's name is one word, without dots or --")
		case slices.ContainsFunc(bits, func(b shape.Bit) bool { return b.Name == bit.Name }):
			pair.fail("this name is there twice: rename one")
		case len(bits) == 64:
			pair.fail("a word has at most 64 bits")
			return nil
		}
		bits = append(bits, bit)
	}
	return bits
}

func parseBit(text string) (int, error) {
	if n, err := strconv.ParseUint(text, 10, 6); err == nil {
		return int(n), nil
	}
	return 0, fmt.Errorf("%.40q is not a bit's number from 0, the least significant, to 63. The name comes first, as in ready=0|fault=3", text)
}

// enum reads `text` or `number`, or the texts themselves for a server that has none.
func (v value) enum() (asText bool, texts map[int64]string) {
	if !v.given() || v.Kind == tree.Scalar && !strings.Contains(v.Text, "=") {
		return v.oneOf("number", "text") == "text", nil
	}
	pairs := v.pairs("`text` for the server's texts, or give your own: {0: Off, 1: Auto}, in a tag file 0=Off|1=Auto")
	if len(pairs) > maxTexts {
		v.fail("there are %d texts, and the limit is %d", len(pairs), maxTexts)
		return false, nil
	}
	texts = make(map[int64]string, len(pairs))
	for _, pair := range pairs {
		number, err := strconv.ParseInt(pair.Key, 10, 64)
		if pair.Key = fmt.Sprintf("enum: %.60s", pair.Key); err != nil {
			pair.fail("this is not a whole number. The number comes first, as in 0=Off|1=Auto")
		} else if _, taken := texts[number]; taken {
			pair.fail("this number is there twice: remove one")
		} else {
			texts[number] = pair.checked(checkText)
		}
	}
	return true, texts
}

// checkText bounds what goes out with every value of a tag.
func checkText(text string) error {
	if len(text) > maxName {
		return errors.New("this is longer than " + strconv.Itoa(maxName) + " bytes, and goes out with every value: shorten it")
	}
	return nil
}
