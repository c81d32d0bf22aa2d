package spool

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/spool/internal/store"
)

var (
	// ErrLocked means that another process has the spool open.
	ErrLocked = store.ErrLocked
	// ErrClosed means that the spool was closed, or the reader removed.
	ErrClosed = store.ErrClosed
	// ErrFull means that the outbox has no room. Nothing of the commit was stored.
	ErrFull = errors.New("the spool's queue of records and requests is full: restore the connection to the broker, or raise spool.max_size")
	// ErrRejected means that the broker will never take a message.
	ErrRejected = errors.New("the broker rejected the message: see uabridge spool export")
)

// The causes of the gaps that the spool announces itself.
const (
	CauseFull       = "spool_full"
	CauseDamaged    = "spool_damaged"
	CauseRejected   = "rejected"
	CauseBrokerLost = "broker_lost"
)

// MainReader is the reader that a new or a migrated spool starts with.
const MainReader = "uns"

// Disk is a file system. Package spooltest has one for tests.
type Disk interface{ vfs.FS }

// Options configure a Spool.
type Options struct {
	Dir     string
	MaxSize int64         // bytes on disk, past which the oldest values are deleted; 0 means 2 GiB
	Keep    time.Duration // for how much time of delivering a reader can go back, while there is room
	Log     zerolog.Logger
	Disk    Disk // nil means the real one
}

// Kind says what a topic's entries are. The numbers are on disk.
type Kind uint8

// Statuses and events overtake a backlog.
const (
	KindValue Kind = iota
	KindQuality
	KindStatus
	KindEvent
)

func (k Kind) overtakes() bool { return k >= KindStatus }

// TopicID stands for a Topic in one spool. Ids count up from 1.
type TopicID uint32

// Topic is what the values of a tag have in common. Topics with the same
// Location, Contract and Name share their latest value and their count, and
// must have the same Kind.
type Topic struct {
	Location string // the whole path
	Source   string // the configured source that carries it
	Contract string
	Name     string

	Type, Unit, Node, Description string
	Kind                          Kind
}

// Entry is a value to store.
type Entry struct {
	Topic    TopicID
	Late     bool  // it doesn't become its topic's latest
	Time     int64 // Unix milliseconds, like all times here
	Original int64 // its time before it was shifted; 0 stands for Time
	Data     []byte
}

// Span is a stretch of the values' own time, with both ends. The zero Span is unknown.
type Span struct{ From, Until int64 }

// Cursor says how far a source is stored. With neither Data nor Complete it is forgotten.
type Cursor struct {
	Name     string
	Data     []byte // nil keeps what it was
	Complete Span   // zero keeps what it was
}

// Gap announces a loss.
type Gap struct {
	Location string // empty for every location of Source
	Source   string // empty if the spool can't tell: it concerns every source
	Cause    string
	From     int64 // the span includes both ends
	Until    int64
	Values   int64    // -1 if unknown
	Tags     []string // nil for all

	// These are given when it is first sent.
	Time  int64 // rises strictly for a reader
	Epoch uint32
	Count uint64 // it is the reader's n-th gap of its Location and Cause; 0 without a Location
}

// Message is a record, a request, a reply or an outcome: sent first, never evicted.
type Message struct {
	Source, Topic, Key string
	Payload            []byte
	Station            string // tells its sender from a twin; may be empty

	// Append gives these.
	Epoch uint32
	Count uint64 // it is the n-th message of its Topic; 0 if it was stored in format 1
}

// Commit is stored as a whole or not at all.
type Commit struct {
	Entries    []Entry
	Cursor     Cursor // none without a Name
	Gaps       []Gap  // for every reader
	Messages   []Message
	State      map[string][]byte // nil deletes
	Unreadable [][]byte          // bytes that couldn't be decoded, kept for Export
}

// Result says what Append made of a Commit.
type Result struct {
	Ticket uint64 // of the last Message, for WaitSent
}

// Stored is a value as the spool holds it.
type Stored struct {
	Topic          TopicID
	Epoch          uint32 // random for each Open; that of the one that stored it
	Time, Original int64  // they differ when it was shifted
	Data           []byte
	Count          uint64 // it is the n-th value of its topic, from 1
	Late           bool
}

// Latest is the last value of a topic that wasn't late.
type Latest struct {
	Stored
	// Partial says that Data is only the value's start, or that Topic may not
	// be the one that it was stored under.
	Partial bool
}

// Confirmation says what became of the first things that a reader gave.
type Confirmation struct {
	Count    int         // so many are confirmed or rejected
	Rejected []Rejection // among those
}

// Rejection names something that the broker will never take.
type Rejection struct {
	Index  int // in the order given
	Reason string
}

// Stats describe a spool and one of its readers at one moment.
type Stats struct {
	Backlog       int64 // values that the broker hasn't confirmed
	UrgentBacklog int64 // such messages and gaps
	Rejected      int64 // values, messages and gaps set aside
	Unreadable    int64 // pieces of undecodable bytes set aside

	Bytes, MaxBytes int64
	FreeBytes       int64   // on the disk
	RoomBytes       int64   // until the oldest values of the backlog are deleted
	BytesPerValue   float64 // of those that came lately

	OldestAge time.Duration // of the backlog

	// Counted since Open. Discarded is what was deleted among the set aside.
	Stored, Confirmed, Evicted, Discarded, Syncs int64

	SyncTime time.Duration // of recent commits
	Stalled  time.Duration // how long the present commit has taken, unless it waits for disk space
	DiskFull bool          // no values are taken in until there is space
	Problem  string        // empty if there is none
}
