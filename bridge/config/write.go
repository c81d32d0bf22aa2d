package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/uns"
)

func (on server) write(w section) Write {
	node := w.get("node")
	if path := w.get("path"); path.given() {
		node = path
	}
	least, most := readLimits(w)
	return Write{
		At:      w.at(),
		Machine: on.machine,
		From:    parsed(w.need("from", "umh.v1.acme.line1._setpoint.speed"), "", on.parseTopic),
		Min:     least,
		Max:     most,
		Node:    on.claim(on.machine.Address(w.nodeOrPath(exampleNode)), node),
		MaxAge:  w.need("max_age", "5m").span(0),
		Scale:   w.get("scale").scale(),
	}
}

func readLimits(w section) (least, most string) {
	read := func(key string, otherwise float64) (float64, string) {
		n := parsed(w.get(key), otherwise, func(text string) (float64, error) { return quantity.Signed(text, w.groupers) })
		if n == otherwise {
			return n, ""
		}
		return n, strconv.FormatFloat(n, 'f', -1, 64)
	}
	low, least := read("min", math.Inf(-1))
	high, most := read("max", math.Inf(1))
	if low > high {
		w.get("min").fail("%s is above the max of %s, so nothing could be written", least, most)
	}
	return least, most
}

// inheritScales gives a write without a scale that of the tags at its address: a value is written in
// the unit in which it is read.
func inheritScales(f *file, source *Source) {
	unscaled := map[Address]*Write{}
	for i := range source.Writes {
		if w := &source.Writes[i]; w.Scale == nil {
			unscaled[w.Node] = w
		}
	}
	first := map[Address]*Tag{}
	for i := 0; i < len(source.Tags) && len(unscaled) > 0; i++ {
		tag := &source.Tags[i]
		address := tag.Machine.Address(tag.Node, tag.Path)
		switch w := unscaled[address]; {
		case w == nil || address.IsZero():
		case first[address] == nil:
			first[address], w.Scale = tag, tag.scale()
		case !reflect.DeepEqual(w.Scale, tag.scale()):
			f.failAt(w.At.Line, fmt.Sprintf("the tags at %s and %s read this write's node with different scales, so the unit of its commands "+
				"is unclear: give it a `scale` of its own; for raw values {from: [0, 1], to: [0, 1]}", first[address].At, tag.At))
		}
	}
}

func (t *Tag) scale() *shape.Scale {
	if t.Rules == nil {
		return nil
	}
	return t.Rules.Scale
}

func (on server) parseTopic(text string) (string, error) {
	topic := strings.ReplaceAll(text, "$"+LocationField, on.location)
	return topic, checkTopic(topic)
}

func checkTopic(topic string) error {
	if strings.Contains(topic, "*") {
		return errors.New("a write takes one topic, without *")
	}
	if _, _, _, ok := uns.SplitTopic(topic); !ok {
		return fmt.Errorf("%q is not a whole topic: write it like umh.v1.acme.line1._setpoint.speed", topic)
	}
	return uns.CheckName(topic)
}
