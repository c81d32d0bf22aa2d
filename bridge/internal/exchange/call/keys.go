package call

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
)

const (
	keyPrefix = "exchange/key/"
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
	Reply     string `json:"reply,omitempty"` // the payload, byte for byte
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
	expired := func(value []byte) bool {
		var m keyState
		return json.Unmarshal(value, &m) == nil && m.expired(now, starts)
	}
	var batch []string
	err := k.spool.EachState(keyPrefix, func(key string, value []byte) error {
		if expired(value) {
			batch = append(batch, key)
		}
		if len(batch) < pruneBatch {
			return ctx.Err()
		}
		defer func() { batch = nil }()
		return k.drop(ctx, batch, expired)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return k.drop(ctx, batch, expired)
}

// drop deletes those of keys that no repeat has renewed since they were picked.
func (k *Keys) drop(ctx context.Context, keys []string, expired func([]byte) bool) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	gone := map[string][]byte{}
	for _, key := range keys {
		if value, err := k.spool.State(key); err == nil && expired(value) {
			gone[key] = nil
		}
	}
	_, err := k.spool.Append(ctx, spool.Commit{State: gone})
	if err == nil {
		k.count.Add(int64(-len(gone)))
	}
	return err
}

// remember has commit store m under key, together with whatever belongs to it.
func (k *Keys) remember(key string, m keyState, commit func(state map[string][]byte) error) error {
	k.changing.RLock()
	defer k.changing.RUnlock()
	before, err := k.spool.State(key)
	if err == nil {
		err = commit(map[string][]byte{key: journal.Encode(m)})
	}
	if err == nil && before == nil {
		k.count.Add(1)
	}
	return err
}
