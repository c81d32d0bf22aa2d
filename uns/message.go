package uns

import (
	"bytes"
	"strconv"
	"time"
)

const (
	// HeaderPosition holds a value's place in its topic, as AppendPosition writes it.
	HeaderPosition = "_position"
	// HeaderStation tells the sender of a record or request from a twin with the same keys.
	HeaderStation = "_station"
	// HeaderIdempotencyKey holds the business key of a record, request or reply, as a JSON array.
	HeaderIdempotencyKey = "idempotency_key"
	// HeaderCopy is "true" on a topic's current value that is sent again for consumers that start late.
	HeaderCopy = "_copy"
	// HeaderLate is "true" on a value that comes after a heartbeat has called its time complete.
	HeaderLate = "_late"
	// HeaderBackfilled is "true" on a value that was read from the server's history, to fill a gap.
	HeaderBackfilled = "_backfilled"
	// HeaderOriginalTimestamp holds the server's time of a value that had to be given another.
	HeaderOriginalTimestamp = "_original_timestamp_ms"
	// HeaderOriginalBytes holds, in base64, the server's bytes of a string that isn't UTF-8.
	HeaderOriginalBytes = "_original_bytes"
)

// Header is a Kafka record's header.
type Header struct {
	Key   string
	Value []byte
}

// Message is one message that was read from the UNS.
type Message struct {
	Topic     string // the UNS topic, which is the Kafka record's key
	Payload   []byte
	Headers   []Header
	Partition int32
	Offset    int64
	Time      time.Time // when it was sent; a value's own time is in its payload
}

// Header returns the value of the first header with that key, or nil.
func (m Message) Header(key string) []byte {
	for _, h := range m.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// AppendValue appends a value's payload. json is a JSON number, Boolean or string.
func AppendValue(dst []byte, ms int64, json []byte) []byte {
	dst = append(dst, `{"timestamp_ms":`...)
	dst = strconv.AppendInt(dst, ms, 10)
	dst = append(dst, `,"value":`...)
	dst = append(dst, json...)
	return append(dst, '}')
}

// Gap is the payload that announces a loss. Its topic is umh.v1.LOCATION.SOURCE._gap.CAUSE.
type Gap struct {
	TimestampMS int64    `json:"timestamp_ms"`
	FromMS      int64    `json:"from_ms"`
	UntilMS     int64    `json:"until_ms"` // the span includes both ends
	Cause       string   `json:"cause"`
	Values      *int64   `json:"values"` // nil if unknown
	Tags        []string `json:"tags"`   // nil for all; a structure's name covers its leaves
}

// Recovered is the payload that says how many values of a gap came back from the server's history. Its
// topic is umh.v1.LOCATION._recovered.CAUSE. The gap stands, and may get several of these.
type Recovered struct {
	TimestampMS int64    `json:"timestamp_ms"`
	FromMS      int64    `json:"from_ms"`
	UntilMS     int64    `json:"until_ms"` // the span includes both ends
	Cause       string   `json:"cause"`
	Values      int64    `json:"values"`
	Tags        []string `json:"tags"` // that got values; nil for more than 1,000
}

// HeartbeatName is the name in a heartbeat's topic: umh.v1.LOCATION._heartbeat.bridge.
const HeartbeatName = "bridge"

// Heartbeat is the payload with which a source says that it is alive, and how far it is complete.
type Heartbeat struct {
	TimestampMS int64  `json:"timestamp_ms"`
	EveryMS     int64  `json:"every_ms"`
	Host        string `json:"host"`
	Version     string `json:"version"`
	Level       string `json:"level"`
	Problem     string `json:"problem"`
	Connected   bool   `json:"connected"`
	Backlog     int64  `json:"backlog"`
	CatchUpS    *int64 `json:"catch_up_s"`  // nil while the backlog isn't shrinking
	IntervalMS  int64  `json:"interval_ms"` // the slowest sampling that the server granted
	// Every value with a timestamp in this span, both ends included, is already in the destination,
	// or inside a gap that is. Both are nil until something is known.
	CompleteFromMS  *int64 `json:"complete_from_ms"`
	CompleteUntilMS *int64 `json:"complete_until_ms"`
	// SpoolID is random for each new data folder. Two spans with the same one are a step of the clock.
	SpoolID string `json:"spool_id"`
}

// AppendPosition appends the value of HeaderPosition, such as 9f3a61c2:1042. The epoch, written in
// hexadecimal, is random for each start of a bridge. The count says that this is the topic's n-th
// value, and continues over restarts.
func AppendPosition(dst []byte, epoch uint32, count uint64) []byte {
	dst = strconv.AppendUint(dst, uint64(epoch), 16)
	dst = append(dst, ':')
	return strconv.AppendUint(dst, count, 10)
}

// Position returns what AppendPosition wrote into the message's HeaderPosition, if it has one.
func (m Message) Position() (epoch uint32, count uint64, ok bool) {
	before, after, _ := bytes.Cut(m.Header(HeaderPosition), []byte{':'})
	wide, err := strconv.ParseUint(string(before), 16, 32)
	if err != nil {
		return 0, 0, false
	}
	count, err = strconv.ParseUint(string(after), 10, 64)
	return uint32(wide), count, err == nil
}
