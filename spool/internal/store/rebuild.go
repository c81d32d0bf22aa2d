package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// A salvage copies the tables and logs of a database without a usable
// manifest into a new one.
type salvage struct {
	*Store
	into   *pebble.DB
	newest map[string]entry // of each key outside the log, deletions too
	lost   bool
}

// rebuild can be interrupted and run again: it deletes only tables of the log
// that it has copied whole, so that it needs little room, and moves the rest
// aside as its last step.
func (s *Store) rebuild(seen Witness) error {
	db, err := s.openDatabase()
	if err != nil {
		return err
	}
	v := &salvage{Store: s, into: db, newest: map[string]entry{}}
	if err := errors.Join(v.run(), db.Close()); err != nil {
		return err
	}
	if v.lost || v.commit() < seen.commit {
		if err := s.touch(pendingName); err != nil {
			return err
		}
	}
	aside, err := s.asidePath(databaseDir)
	if err != nil {
		return err
	}
	return errors.Join(s.Rename(s.path(rebuildDir), aside), s.syncDir(s.path(damagedDir)), s.syncDir(s.dir))
}

func (v *salvage) commit() uint64 { return decodeWitness(v.newest[string(witnessKey)].value).commit }

func (v *salvage) run() error {
	if err := v.each(tableSuffix, v.copyTable); err != nil {
		return err
	}
	if err := v.each(logSuffix, v.copyLog); err != nil {
		return err
	}
	var live []entry
	for _, e := range v.newest {
		if isSet(e) {
			live = append(live, e)
		}
	}
	return v.write(live)
}

func (v *salvage) each(suffix string, copyFile func(path string) error) error {
	paths, err := v.find(v.path(rebuildDir), suffix)
	for _, path := range paths {
		if err := copyFile(path); err != nil {
			return err
		}
	}
	return err
}

func isSet(e entry) bool {
	return e.key.Kind() == pebble.InternalKeyKindSet || e.key.Kind() == pebble.InternalKeyKindSetWithDelete
}

// sift returns the entries of the log, and notes the others in newest.
func (v *salvage) sift(entries []entry) (log []entry) {
	for _, e := range entries {
		key := e.key.UserKey
		if len(key) > 0 && key[0] == LogPrefix {
			if isSet(e) {
				log = append(log, e)
			}
		} else if old, ok := v.newest[string(key)]; !ok || e.key.SeqNum() >= old.key.SeqNum() {
			v.newest[string(key)] = e
		}
	}
	return log
}

func (v *salvage) write(entries []entry) error {
	b := v.into.NewBatch()
	for _, e := range entries {
		if err := b.Set(e.key.UserKey, e.value, nil); err != nil {
			return err
		}
	}
	return errors.Join(b.Commit(pebble.Sync), b.Close())
}

func (v *salvage) copyTable(path string) error {
	data, err := v.readFile(path)
	if err != nil {
		return err
	}
	entries, whole := readTable(data, v.options())
	// A table that a power cut left unfinished has no footer, and its entries
	// are still in a log or in other tables.
	v.lost = v.lost || !whole && finished(data)
	log := v.sift(entries)
	if err := v.write(log); err != nil || !whole || len(log) < len(entries) {
		return err
	}
	return v.Remove(path)
}

// finished says whether a table ends in Pebble's magic number.
func finished(table []byte) bool {
	const magic = "\xf0\x9f\xaa\xb3\xf0\x9f\xaa\xb3"
	return len(table) >= len(magic) && string(table[len(table)-len(magic):]) == magic
}

// copyLog takes the commits that no table has. Earlier ones would bring back
// what was deleted since.
func (v *salvage) copyLog(path string) error {
	_, file, err := v.readLog(path)
	if err != nil {
		return err
	}
	var log []entry
	for _, record := range file.records {
		entries := readBatch(record)
		if commit := commitOf(entries); commit > v.commit() {
			v.lost = v.lost || commit > v.commit()+1
			log = append(log, v.sift(entries)...)
		}
	}
	return v.write(log)
}

// commitOf returns the number of a commit, whose last entry is its witness.
func commitOf(entries []entry) uint64 {
	if len(entries) == 0 {
		return 0
	}
	return decodeWitness(entries[len(entries)-1].value).commit
}

func readBatch(record []byte) (entries []entry) {
	header, ok := batchrepr.ReadHeader(record)
	if !ok {
		return nil
	}
	for reader, seq := batchrepr.Read(record), header.SeqNum; ; seq++ {
		kind, key, value, ok, err := reader.Next()
		if !ok || err != nil || kind == pebble.InternalKeyKindLogData { // only fillPage adds that
			return entries
		}
		entries = append(entries, entry{pebble.MakeInternalKey(key, seq, kind), value})
	}
}
