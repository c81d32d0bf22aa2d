package call

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/uns"
)

// delivery is a message that can be posted.
type delivery struct {
	uns.Message
	location, contract, name string // of its topic
	key                      string
	fields                   message.Object
	echo                     message.Object // a request's key fields
}

func read(m uns.Message) (d delivery, err error) {
	d = delivery{Message: m, key: string(m.Header(uns.HeaderIdempotencyKey))}
	d.location, d.contract, d.name, _ = uns.SplitTopic(m.Topic)
	if err := message.CheckKey(d.key); err != nil {
		return d, err
	}
	if d.fields, err = message.Parse(m.Payload); err == nil && d.isRequest() {
		d.echo, err = d.fields.KeyFields(d.key)
	}
	return d, err
}

func (d delivery) isRequest() bool { return d.contract == uns.ContractRequest }

// content is the same for two copies of a message, which may differ in their timestamp, and in the
// order of their fields if the configuration was edited between them.
func (d delivery) content() string {
	fields := slices.DeleteFunc(slices.Clone(d.fields), func(m message.Member) bool { return m.Name == message.Timestamp })
	slices.SortFunc(fields, func(a, b message.Member) int { return strings.Compare(a.Name, b.Name) })
	sum := sha256.Sum256(fields.JSON())
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}

// Lane is the same for all messages of one flow with one key, whichever station sent them. A part's
// request and its record usually share their key, and don't wait for each other.
func Lane(m uns.Message) string {
	_, contract, name, _ := uns.SplitTopic(m.Topic)
	return contract + "." + name + "/" + string(m.Header(uns.HeaderIdempotencyKey))
}
