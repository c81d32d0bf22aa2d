package audit

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/uabridge/uabridge/uns"
)

// value is what matters of a message.
type value struct {
	content
	numbered bool
	copied   bool // a current value that was sent again on purpose
	late     bool
	epoch    uint32
	count    uint64
}

type content struct {
	ms   int64 // 0 if the payload has no timestamp
	hash uint64
}

var seed = maphash.MakeSeed()

func valueOf(m uns.Message) value {
	v := value{content: content{Timestamp(m.Payload), maphash.Bytes(seed, m.Payload)}}
	v.epoch, v.count, v.numbered = m.Position()
	v.copied, v.late = hasHeader(m, uns.HeaderCopy), hasHeader(m, uns.HeaderLate)
	return v
}

// Timestamp returns a payload's timestamp_ms, or 0.
func Timestamp(payload []byte) int64 {
	// A bridge's own payloads are many, and all start alike.
	if rest, ok := bytes.CutPrefix(payload, []byte(`{"timestamp_ms":`)); ok {
		digits, _, _ := bytes.Cut(rest, []byte{','})
		if ms, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
			return ms
		}
	}
	var fields struct {
		MS int64 `json:"timestamp_ms"`
	}
	if json.Unmarshal(payload, &fields) != nil {
		return 0
	}
	return fields.MS
}

func hasHeader(m uns.Message, key string) bool {
	return slices.ContainsFunc(m.Headers, func(h uns.Header) bool { return h.Key == key })
}
