package subscription

import (
	"context"
	"slices"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Store is a source's durable memory.
type Store interface {
	// Cursor returns the last Update.Cursor that was kept.
	Cursor() []byte
	// Each visits the kept Update.State entries whose keys start with prefix.
	Each(prefix string, visit func(key string, value []byte) error) error
	// Keep returns nil only when all of the update is durable. The update is valid during the call.
	// One that only moves the verdict's mark needs no write.
	Keep(context.Context, *Update) error
}

// Update is what must become durable together.
type Update struct {
	Samples    []Sample
	Events     []Event
	Verdict    ledger.Verdict
	Unreadable [][]byte          // notifications that couldn't be read in full
	Cursor     []byte            // nil: unchanged
	State      map[string][]byte // a nil value deletes its key
	// Optional says that the samples were all polled: unless one of them is a change, nothing need be written.
	Optional bool
	// Left has the keys of unwanted items that the Stream forgets with this update.
	Left []string
	// Wants is set once a call of Want has been carried out, and the items that it left out have given
	// their last values. It reports whether a key was among the wanted.
	Wants func(key string) bool
}

// Sample is one value of an item, or one leaf of its structure.
type Sample struct {
	Item  *Item
	Value *reader.Value
	// By the server's clock, the change came after EarliestMS and was sent at PublishMS. EarliestMS is
	// 0 for an item's first value, which may be of any age.
	EarliestMS, PublishMS int64
	// Polled says that it was read, and so is no change if the Store has the same value with another time.
	Polled bool
}

// Stale reports whether it is an item's first value, and has a source timestamp far from the present.
// Only the next values can tell whether that belongs to it, or has frozen.
func (s *Sample) Stale() bool {
	const far = 10_000
	age := s.PublishMS - s.Value.SourceMS
	return s.EarliestMS == 0 && s.Value.SourceMS != 0 && max(age, -age) > far
}

// Event is one event of an item, with a field for each of Item.Fields.
type Event struct {
	Item   *Item
	Fields []reader.Field
	// As for a Sample. EarliestMS is 0 for an alarm that the server repeats.
	EarliestMS, PublishMS int64
}

// Item is a node to watch. Its JSON form is part of the data folder's format.
type Item struct {
	Key      string        `json:"key"`             // identifies the item within its source
	Label    string        `json:"label,omitempty"` // the caller's own, kept with the item
	Node     nodeid.ID     `json:"node"`
	Interval time.Duration `json:"interval,omitempty"`
	// Deadband is the Store's to apply. A server's would have a reference value of its own, and
	// asyncua's hides a slow drift.
	Deadband float64      `json:"deadband,omitempty"`
	Shape    reader.Shape `json:"shape,omitempty"`
	// Fields makes it an event item: the browse paths to select, of which one must be EventType.
	Fields []string `json:"fields,omitempty"`
	// Signal marks an item that only wakes its caller: it needs no queue, and has no gaps.
	Signal bool    `json:"signal,omitempty"`
	Poll   Polling `json:"poll,omitempty"`
	// Skip, if Bad, says why the node must not be watched for now.
	Skip reader.Status `json:"-"`
	// Known says that it has been watched before, perhaps under an earlier configuration. A refusal is then a gap.
	Known bool `json:"-"`
	// LastMS is about when it last had a value, by the server's clock, or 0.
	LastMS int64 `json:"-"`
	// Hash is of its last value, or 0. The Stream sets it in samples, and takes it back on the next connection.
	Hash uint64 `json:"-"`
	// Cache is the Store's, to find its own state for a sample without a look-up.
	Cache any `json:"-"`
}

// watchesLike reports whether a server would treat the two items alike, and their values have one shape.
func (i *Item) watchesLike(other *Item) bool {
	return i.Node == other.Node && i.Interval == other.Interval && i.Signal == other.Signal &&
		i.Shape == other.Shape && slices.Equal(i.Fields, other.Fields)
}

// hasValues reports whether it is a tag's item, and neither a signal nor for events.
func (i *Item) hasValues() bool { return !i.Signal && i.Fields == nil }

// Empty reports whether the update holds nothing but the verdict's mark.
func (u *Update) Empty() bool {
	return len(u.Samples)+len(u.Events)+len(u.Verdict.Gaps)+len(u.Unreadable)+len(u.State) == 0 && u.Cursor == nil
}

func (u *Update) reset() {
	clear(u.Samples) // they point into notifications that may be large
	clear(u.Events)
	*u = Update{Samples: u.Samples[:0], Events: u.Events[:0]}
}

func (u *Update) set(key string, value []byte) {
	if u.State == nil {
		u.State = map[string][]byte{}
	}
	u.State[key] = value
}
