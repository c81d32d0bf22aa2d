package subscription

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
)

// The keys of Update.State. They and their JSON are part of the data folder's format.
const (
	SessionKey = "session"
	stateKey   = "subscriptions"
	itemPrefix = "item/" // followed by the handle, in eight hexadecimal digits
)

// state is what a source remembers of its server, besides items and cursors.
type state struct {
	StartMS       int64           `json:"start_ms"` // the server's StartTime when they were created
	Subscriptions []*subscription `json:"subscriptions"`
	Serial        uint32          `json:"serial"` // the last serial given to a subscription
	// Items have the handles above FirstHandle and up to Handle. They start at random, so that
	// another client's values are recognised.
	FirstHandle uint32 `json:"first_handle,omitempty"`
	Handle      uint32 `json:"handle"`
	// Unheard is the lowest handle whose first value may be yet to come, or 0.
	Unheard uint32 `json:"unheard,omitempty"`
	// NoTransferMS is when the server last showed that it can't transfer subscriptions.
	NoTransferMS int64 `json:"no_transfer_ms,omitempty"`
	// TransferDrops counts the connections that ended during a transfer, since one last worked.
	TransferDrops int `json:"transfer_drops,omitempty"`

	Ledger *ledger.State `json:"ledger"` // format 1 had LostMS here and in the rows instead
	Writer writer        `json:"writer"`
	LostMS int64         `json:"lost_ms,omitempty"`
}

type subscription struct {
	Serial     uint32        `json:"serial"` // ours: a restarted server reuses its ids
	ID         uint32        `json:"id"`
	Publishing time.Duration `json:"publishing"`
	Fastest    time.Duration `json:"fastest,omitempty"` // the server won't publish more often
	KeepAlive  time.Duration `json:"keep_alive"`
	Lifetime   time.Duration `json:"lifetime"`
	Largest    int           `json:"largest,omitempty"`     // no value has had more bytes
	PerPublish uint32        `json:"per_publish,omitempty"` // as last asked for, if not maxPerPublish
	Prompt     bool          `json:"prompt,omitempty"`      // it was made for what must not be delayed
	Delayed    bool          `json:"delayed,omitempty"`     // its publishing interval is the source's delay
	Durable    bool          `json:"durable,omitempty"`
	Hold       time.Duration `json:"hold"` // that its lifetime was asked for
	// Retransmits says that the server was seen to keep notifications until they are acknowledged.
	Retransmits bool `json:"retransmits,omitempty"`

	// The cursor. It moves only in an update that is kept before anything is acknowledged.
	taken  sequence
	stored int // values and events of the next notification, which is stored in parts
	ledger *ledger.Subscription

	asked    pace // on this connection
	items    int
	full     bool // the server takes no more items for it
	resumed  bool // it comes from an earlier connection
	outdated bool // it went on without us, so its items may not be those that we remember
	heard    bool // it has answered a Publish on this one
	quiet    int  // ticks spent waiting since it last did
	drained  int  // how often the server has had nothing more to send for it, on this connection
	repeats  int  // responses in a row whose numbers were behind the cursor
}

// row is an item as the server knows it.
type row struct {
	Item
	Serial   uint32        `json:"serial"`          // its subscription's; absent if that is gone
	ID       uint32        `json:"id,omitempty"`    // the server's id for it
	Queue    uint32        `json:"queue,omitempty"` // as granted; 0 while its creation is unconfirmed
	Sampling time.Duration `json:"sampling,omitempty"`
	Hold     time.Duration `json:"hold"` // that its queue was asked for
	// Unfiltered says that the server doesn't apply the Deadband. Format 1 asked it to.
	Unfiltered bool  `json:"unfiltered,omitempty"`
	NodeGone   bool  `json:"node_gone,omitempty"` // the server has ended its item, and won't say so again
	LostMS     int64 `json:"lost_ms,omitempty"`
	// InGap says that it was asked for during a gap that lasts until it, or what replaces it, is confirmed.
	InGap bool `json:"in_gap,omitempty"`
	// Deleting says that the server may have deleted it, though no newer row has its key.
	Deleting bool `json:"deleting,omitempty"`

	handle     uint32
	sub        *subscription // nil: absent from the server
	older      *row          // the row that this one replaces, while both exist
	addedMS    int64         // by the steady clock
	ledger     ledger.Item
	spoken     spoken
	heardIn    int  // the message that had its last value
	retire     int  // if not 0, it is deleted once its subscription has been drained so often
	unheard    bool // its next value may be its first
	refreshing bool // its events are repeats of active alarms
	slowed     bool // slower sampling has been asked for on this connection
	polled     bool // its item is read now, and its values are passed over
}

func (r *row) live() bool { return r.sub != nil && r.Queue > 0 }

func (r *row) key() string { return fmt.Sprintf("%s%08x", itemPrefix, r.handle) }

// grant takes what the server has granted for a row.
func (r *row) grant(queue uint32, sampling time.Duration) {
	r.Queue, r.Sampling = queue, sampling
	r.ledger.Queue, r.ledger.Sampling = queue, sampling.Milliseconds()
	if r.InGap = r.InGap && queue == 0; r.InGap {
		r.ledger.Queue = math.MaxUint32 // its queue is unknown, but can lose nothing outside that gap
	}
	if r.Fields != nil {
		r.ledger.Sampling = 0
	}
	if !r.Signal {
		r.sub.ledger.Watch(&r.ledger)
	}
}

// StoredStartMS returns the StartTime that the server had when the stored subscriptions were created.
func StoredStartMS(store Store) (int64, error) {
	var st state
	err := st.load(store)
	return st.StartMS, err
}

func (st *state) load(store Store) error {
	if err := store.Each(stateKey, func(_ string, value []byte) error { return json.Unmarshal(value, st) }); err != nil {
		return fmt.Errorf("read the stored subscriptions: %w", err)
	}
	return nil
}

// load reads the state, the cursor and the items from the store, and opens the ledger.
func (s *Stream) load(now ledger.Moment) error {
	if err := s.state.load(s.store); err != nil {
		return err
	}
	var rows []*row
	err := s.store.Each(itemPrefix, func(key string, value []byte) error { // in the order of their handles
		handle, err := strconv.ParseUint(strings.TrimPrefix(key, itemPrefix), 16, 32)
		r := &row{handle: uint32(handle)}
		if err == nil {
			err = json.Unmarshal(value, r)
		}
		if err != nil {
			return fmt.Errorf("read the stored %s: %w", key, err)
		}
		rows = append(rows, r)
		return nil
	})
	if err != nil {
		return err
	}
	s.ledger = ledger.New(s.state.takeLedger(rows), now)
	positions, bySerial := parseCursor(s.store.Cursor()), map[uint32]*subscription{}
	for _, sub := range s.state.Subscriptions {
		at := positions[sub.Serial]
		sub.taken, sub.stored, sub.ledger, sub.resumed = at.taken, at.stored, s.ledger.Resume(at.mark), true
		sub.ledger.Grant(sub.Publishing.Milliseconds(), sub.KeepAlive.Milliseconds())
		bySerial[sub.Serial] = sub
	}
	for _, r := range rows {
		r.sub, s.state.Handle = bySerial[r.Serial], max(s.state.Handle, r.handle) // damage may have taken the state
		s.add(r)
		if r.sub != nil {
			r.grant(r.Queue, r.Sampling)
			r.unheard = s.state.Unheard != 0 && r.handle >= s.state.Unheard
		}
	}
	for _, r := range s.current {
		if r.Deleting && r.sub != nil { // it may be wanted again
			s.suspend(r)
		}
	}
	return s.loadPolled(positions)
}

// takeLedger returns the ledger's stored state, or makes one of format 1's open gaps.
func (st *state) takeLedger(rows []*row) ledger.State {
	stored := cmp.Or(st.Ledger, &ledger.State{})
	if st.Ledger == nil {
		stored.Reopen(st.LostMS, "")
	}
	for _, r := range rows {
		if st.Ledger == nil {
			stored.Reopen(r.LostMS, r.Key)
		}
		r.LostMS = 0
	}
	st.LostMS = 0
	stored.EachMoment(st.Writer.carryOver)
	return *stored
}

func (s *Stream) saveState() {
	s.state.Ledger, s.state.Writer = new(s.ledger.State()), thisWriter()
	s.update.set(stateKey, mustJSON(s.state))
	s.saveCursor()
}

func (s *Stream) saveRow(r *row) { s.update.set(r.key(), mustJSON(r)) }

// add makes r its key's current row.
func (s *Stream) add(r *row) {
	r.older, r.addedMS = s.current[r.Key], steadyMS()
	s.current[r.Key] = r
	s.rows[r.handle] = r
	if r.sub != nil {
		r.sub.items++
	}
}

// forget drops a row. Values that still come under its handle are nobody's.
func (s *Stream) forget(r *row) {
	if s.current[r.Key] == r {
		if s.current[r.Key] = r.older; r.older == nil {
			delete(s.current, r.Key)
		}
	}
	for newer := s.current[r.Key]; newer != nil; newer = newer.older {
		if newer.older == r {
			newer.older = r.older
		}
	}
	r.detach()
	delete(s.rows, r.handle)
	s.update.set(r.key(), nil)
}

// detach marks a row as absent from the server.
func (r *row) detach() {
	if r.sub != nil {
		r.sub.items--
	}
	r.sub, r.Serial, r.ID, r.Queue, r.NodeGone, r.unheard, r.retire = nil, 0, 0, 0, false, false, 0
}

// mustJSON encodes this package's own plain types, which can't fail.
func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
