package backfill

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
)

// The keys of the spool's state, each after Prefix. They and their values are part of the data folder's format.
const (
	gapPrefix     = "g/" // then its number
	stretchPrefix = "s/" // then a tag's key, a zero byte, and where the record's first stretch began
	countPrefix   = "c/" // then a gap's number and a tag's key: how many values aren't in a _recovered yet
	resultsKey    = "r"  // the status's list of what was recovered, as JSON
	numberDigits  = 16
)

// Prefix starts the keys of a source's work in the spool's state.
func Prefix(source string) string { return "backfill/" + source + "/" }

func digits(n uint64) string { return fmt.Sprintf("%0*x", numberDigits, n) }

// gap is one announced span, in the values' own time.
type gap struct {
	Number  uint64   `json:"number"`
	Cause   string   `json:"cause"`
	FromMS  int64    `json:"from_ms"`
	UntilMS int64    `json:"until_ms"`
	Keys    []string `json:"keys,omitempty"` // sorted; nil for all
	AtMS    int64    `json:"at_ms"`          // when it was stored, by the server's clock
}

func concerns(keys []string, key string) bool {
	_, named := slices.BinarySearch(keys, key)
	return named || keys == nil
}

func (w *Work) loadGaps() (gaps []gap, err error) {
	err = w.spool.EachState(w.prefix+gapPrefix, func(_ string, value []byte) error {
		gaps = append(gaps, gap{})
		return json.Unmarshal(value, &gaps[len(gaps)-1])
	})
	return gaps, err
}

func (w *Work) loadResults() error {
	return w.spool.EachState(w.prefix+resultsKey, func(_ string, value []byte) error {
		var results []status.Recovered
		err := json.Unmarshal(value, &results)
		w.setResults(results)
		return err
	})
}

// Stretch is a time between two values of a topic that the topic has never used.
type Stretch struct {
	spool.Span
	Topic  spool.TopicID
	Number float64 // the value before it, for a deadband or a bit; otherwise NaN
}

// encode writes varints: when the stretches were stored, by the server's clock, and for each its topic,
// its distance from the last, its length, and its number's bits apart from those of NaN.
func encode(atMS int64, stretches []Stretch) []byte {
	data, last := binary.AppendVarint(nil, atMS), atMS
	for _, s := range stretches {
		for _, n := range [...]int64{int64(s.Topic), s.From - last, s.Until - s.From, int64(math.Float64bits(s.Number) ^ nanBits)} {
			data = binary.AppendVarint(data, n)
		}
		last = s.Until
	}
	return data
}

var nanBits = math.Float64bits(math.NaN())

func decode(value []byte) (atMS int64, stretches []Stretch) {
	data := bytes.NewReader(value)
	next := func() int64 {
		n, _ := binary.ReadVarint(data) // the spool's checksums have vouched for it
		return n
	}
	atMS = next()
	for last := atMS; data.Len() > 0; {
		s := Stretch{Topic: spool.TopicID(next())}
		s.From = last + next()
		s.Until = s.From + next()
		s.Number = math.Float64frombits(uint64(next()) ^ nanBits)
		stretches, last = append(stretches, s), s.Until
	}
	return atMS, stretches
}
