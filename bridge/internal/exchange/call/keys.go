package call

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/spool"
)

const (
	keyPrefix    = "exchange/key/"    // then CALL/TOPIC/KEY
	senderPrefix = "exchange/sender/" // then CALL/CONTRACT.NAME/KEY: the station that sent it first
	// keyLifetime covers a machine's repeats, which the log's start knows nothing of.
	keyLifetime   = 7 * 24 * time.Hour
	pruneInterval = time.Hour
	pruneBatch    = 1000
)

// keyState is what is remembered under a key. It describes the key's latest message.
type keyState struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	MS        int64  `json:"ms"`
	Reply     string `json:"reply,omitempty"`   // the payload, byte for byte
	Content   string `json:"content,omitempty"` // a digest of the message that was posted
	Taken     bool   `json:"taken,omitempty"`   // the MES didn't refuse it

	// Under senderPrefix, these stand in place of the last three.
	Topic   string `json:"topic,omitempty"`
	Station string `json:"station,omitempty"`
}

// expired reports whether no repeat of the key is to be expected. It does no I/O.
func (m keyState) expired(now time.Time, starts map[int32]int64) bool {
	return m.Offset < starts[m.Partition] && now.Sub(time.UnixMilli(m.MS)) > keyLifetime
}

// Keys is the set of keys that all calls of a bridge remember.
type Keys struct {
	spool       *spool.Spool
	count       atomic.Int64
	starts      atomic.Pointer[map[int32]int64]
	startsKnown chan struct{} // closed at the first SetStarts
	// changing is shared by those who store a key, and held alone to count or delete.
	changing sync.RWMutex
}

// NewKeys returns the set in sp.
func NewKeys(sp *spool.Spool) *Keys { return &Keys{spool: sp, startsKnown: make(chan struct{})} }

// Len is the number of keys.
func (k *Keys) Len() int { return int(k.count.Load()) }

// SetStarts tells each partition's oldest offset.
func (k *Keys) SetStarts(starts map[int32]int64) {
	if starts != nil && k.starts.Swap(&starts) == nil {
		close(k.startsKnown)
	}
}

// Run counts the keys, and then drops the expired ones now and then, until ctx ends or the spool fails.
func (k *Keys) Run(ctx context.Context) error {
	if err := k.recount(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-k.startsKnown:
	}
	for ctx.Err() == nil {
		if err := k.prune(ctx, time.Now(), *k.starts.Load()); err != nil {
			return err
		}
		_ = sleep(ctx, pruneInterval) // the loop's condition sees the end
	}
	return nil
}

func (k *Keys) recount(ctx context.Context) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	k.count.Store(0)
	return k.spool.EachState(keyPrefix, func(string, []byte) error {
		k.count.Add(1)
		return ctx.Err()
	})
}

func (k *Keys) prune(ctx context.Context, now time.Time, starts map[int32]int64) error {
	_, err := k.dropAll(ctx, "", func(_ string, value []byte) bool {
		var m keyState
		return json.Unmarshal(value, &m) == nil && m.expired(now, starts)
	})
	return err
}

// Forget drops a key of a call, under every topic, and returns how many topics had it. It takes the
// key as the status shows it, or its values with commas between them.
func (k *Keys) Forget(ctx context.Context, call, key string) (int, error) {
	return k.dropAll(ctx, call+"/", func(name string, _ []byte) bool {
		_, stored, _ := strings.Cut(name, "/")
		return message.Names(key, stored)
	})
}

// selector gets the rest of a state's name, and its value.
type selector func(name string, value []byte) bool

// dropAll returns how many keys it dropped. Senders go first, so none outlasts its key.
func (k *Keys) dropAll(ctx context.Context, below string, selected selector) (dropped int, err error) {
	for _, prefix := range []string{senderPrefix + below, keyPrefix + below} {
		var batch []string
		flush := func() error {
			n, err := k.drop(ctx, prefix, batch, selected)
			dropped, batch = dropped+n, nil
			return err
		}
		err := k.spool.EachState(prefix, func(key string, value []byte) error {
			if name := key[len(prefix):]; selected(name, value) {
				batch = append(batch, name)
			}
			if len(batch) < pruneBatch {
				return ctx.Err()
			}
			return flush()
		})
		if err == nil && batch != nil {
			err = flush()
		}
		if err != nil {
			return dropped, err
		}
	}
	return dropped, nil
}

// drop deletes those of names that are still selected: a repeat may have renewed one since.
func (k *Keys) drop(ctx context.Context, prefix string, names []string, selected selector) (keys int, err error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	gone := map[string][]byte{}
	for _, name := range names {
		if value, err := k.spool.State(prefix + name); err == nil && value != nil && selected(name, value) {
			gone[prefix+name] = nil
		}
	}
	if _, err := k.spool.Append(ctx, spool.Commit{State: gone}); err != nil || !strings.HasPrefix(prefix, keyPrefix) {
		return 0, err
	}
	k.count.Add(int64(-len(gone)))
	return len(gone), nil
}

// remember has commit store states, together with whatever belongs to them.
func (k *Keys) remember(states map[string]keyState, commit func(state map[string][]byte) error) error {
	k.changing.RLock()
	defer k.changing.RUnlock()
	encoded, added := map[string][]byte{}, int64(0)
	for key, state := range states {
		encoded[key] = journal.Encode(state)
		if !strings.HasPrefix(key, keyPrefix) {
			continue
		}
		if before, err := k.spool.State(key); err != nil {
			return err
		} else if before == nil {
			added++
		}
	}
	err := commit(encoded)
	if err == nil {
		k.count.Add(added)
	}
	return err
}
