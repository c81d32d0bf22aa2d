package spool

import (
	"bytes"
	"context"
	"slices"
)

// A page of items ends at either bound.
const (
	maxPageItems = 1024
	maxPageBytes = 1 << 20
)

// A shelf is a row of numbered records under one key prefix.
type shelf struct {
	prefix       byte
	last         uint64 // the highest number given
	count, bytes uint64
}

type item struct{ key, value []byte }

func (s *shelf) push(t *transaction, value []byte) {
	s.last++
	s.count++
	s.bytes += uint64(len(value))
	t.set(numberKey(s.prefix, s.last), value)
}

// remove stops at zero, for an item that damage took from a recount.
func (s *shelf) remove(t *transaction, it item) {
	s.count -= min(s.count, 1)
	s.bytes -= min(s.bytes, uint64(len(it.value)))
	t.delete(it.key)
}

// firstOn returns the number of a shelf's first item, or the next to be given.
func (w *writer) firstOn(sh *shelf) (uint64, error) {
	first := sh.last + 1
	err := w.store.Scan([]byte{sh.prefix}, []byte{sh.prefix + 1}, func(key, _ []byte) bool {
		first = keyNumber(key)
		return false
	})
	return first, err
}

// scanPage copies the first items in [lower, upper).
func (w *writer) scanPage(lower, upper []byte) (items []item, err error) {
	if bytes.Compare(lower, upper) >= 0 {
		return nil, nil
	}
	size := 0
	err = w.store.Scan(lower, upper, func(key, value []byte) bool {
		items = append(items, item{slices.Clone(key), append([]byte{}, value...)})
		size += len(value)
		return len(items) < maxPageItems && size < maxPageBytes
	})
	return items, err
}

// page is scanPage for others than the writer.
func (w *writer) page(ctx context.Context, lower, upper []byte) (items []item, err error) {
	err = w.read(ctx, func() (err error) {
		items, err = w.scanPage(lower, upper)
		return err
	})
	return items, err
}

// eachItem visits the synced items in [lower, upper). It holds nothing during
// a visit, which may be slow or call the spool.
func (w *writer) eachItem(lower, upper []byte, visit func(item) error) error {
	for {
		items, err := w.page(context.Background(), lower, upper)
		if err == nil {
			err = w.awaitSynced(lower, upper)
		}
		if err != nil || len(items) == 0 {
			return err
		}
		for _, it := range items {
			if err := visit(it); err != nil {
				return err
			}
		}
		lower = slices.Concat(items[len(items)-1].key, []byte{0})
	}
}

// awaitSynced follows a read of the keys in [lower, upper). A commit that changes none
// of them doesn't hold it up, since that may be waiting for a full disk.
func (w *writer) awaitSynced(lower, upper []byte) error {
	w.mu.Lock()
	changing := slices.ContainsFunc(w.commitKeys, func(key string) bool { return string(lower) <= key && key < string(upper) })
	w.mu.Unlock()
	if !changing {
		return nil
	}
	return w.awaitCommit(context.Background())
}
