package store

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

type entry struct {
	key   pebble.InternalKey
	value []byte
}

// readTable returns a table's entries before its first damaged block and
// after its last. Range deletions are left out: they only free space.
func readTable(data []byte, options *pebble.Options) (entries []entry, whole bool) {
	readable, err := sstable.NewSimpleReadable(vfs.NewMemFile(data))
	if err != nil {
		return nil, false
	}
	reader, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return nil, false
	}
	defer func() { _ = reader.Close() }()
	entries, whole = readFromEnd(reader, true)
	if !whole {
		tail, _ := readFromEnd(reader, false)
		slices.Reverse(tail)
		entries = append(entries, tail...)
	}
	return entries, whole
}

func readFromEnd(reader *sstable.Reader, forward bool) (entries []entry, whole bool) {
	iter, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return nil, false
	}
	defer func() { _ = iter.Close() }()
	start, step := iter.First, iter.Next
	if !forward {
		start, step = iter.Last, iter.Prev
	}
	for kv := start(); kv != nil; kv = step() {
		value, _, err := kv.Value(nil)
		if err != nil {
			return entries, false
		}
		entries = append(entries, entry{kv.K.Clone(), slices.Clone(value)})
	}
	return entries, iter.Error() == nil
}

func (s *Store) repairTable(path string) error {
	data, err := s.readFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	options := s.options()
	entries, whole := readTable(data, options)
	if !whole {
		if err := errors.Join(s.touch(pendingName), s.keepAside(path, data)); err != nil {
			return err
		}
	}
	return s.replace(path, func(f vfs.File) error {
		w := sstable.NewRawWriter(objstorageprovider.NewFileWritable(f), options.MakeWriterOptions(0, pebbleFormat.MaxTableFormat()))
		for _, e := range entries {
			if err := w.Add(e.key, e.value, false); err != nil {
				return errors.Join(err, w.Close())
			}
		}
		return w.Close()
	})
}
