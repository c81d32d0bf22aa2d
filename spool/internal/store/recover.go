package store

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	tableSuffix    = ".sst"
	logSuffix      = ".log"
	manifestMarker = "marker.manifest."
)

// Damaged says whether something was lost that Announced wasn't called for.
func (s *Store) Damaged() bool { return s.exists(s.path(pendingName)) }

// Announced notes that the loss is now durably on record.
func (s *Store) Announced() error {
	return errors.Join(s.Remove(s.path(pendingName)), s.syncDir(s.dir))
}

// recover makes the database fit to open. It looks before Pebble may write,
// because Pebble takes damage in a log or the manifest for the file's end,
// and then deletes what lay beyond.
func (s *Store) recover(seen Witness) error {
	if s.exists(s.path(rebuildDir)) {
		return s.rebuild(seen)
	}
	sound, err := s.manifestSound()
	if err != nil {
		return err
	}
	if sound {
		if err = s.repairLogs(seen); err == nil {
			return nil
		}
		var errno syscall.Errno
		if errors.As(err, &errno) && errno != syscall.EIO && errno != syscall.ENOENT {
			return err // such as a missing permission: the files may be fine
		}
	}
	s.log.Error().Err(err).Msg("the spool's index is damaged; rebuilding it from the data")
	if err := errors.Join(s.Rename(s.path(databaseDir), s.path(rebuildDir)), s.syncDir(s.dir)); err != nil {
		return err
	}
	return s.rebuild(seen)
}

// manifestSound says whether the manifest is whole, or the database is new.
// A torn end counts as unsound: it can't be told from a damaged last record,
// and a rebuild loses nothing.
func (s *Store) manifestSound() (bool, error) {
	dir := s.path(databaseDir)
	markers, err := s.find(dir, manifestMarker)
	if err != nil {
		return false, err
	}
	if len(markers) == 0 {
		tables, err := s.find(dir, tableSuffix)
		logs, logErr := s.find(dir, logSuffix)
		return len(tables)+len(logs) == 0, errors.Join(err, logErr)
	}
	marker := markers[len(markers)-1]
	data, err := s.readFile(s.PathJoin(dir, marker[strings.LastIndexByte(marker, '.')+1:]))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	file := readRecords(data, 0)
	return !file.holed && file.end == len(data), err
}

// logSpy notes the oldest log that Pebble replays. Older ones wait to be
// recycled, and their state doesn't matter.
type logSpy struct {
	vfs.FS
	oldest string
}

func (l *logSpy) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if l.oldest == "" && strings.HasSuffix(name, logSuffix) {
		l.oldest = name
	}
	return l.FS.Open(name, opts...)
}

// trial opens the database without changing it.
func (s *Store) trial() (w Witness, oldestLog string, err error) {
	if markers, err := s.find(s.path(databaseDir), manifestMarker); len(markers) == 0 {
		return Witness{}, "", err
	}
	spy, options := &logSpy{FS: s.guard}, s.options()
	options.FS, options.ReadOnly = spy, true
	db, err := pebble.Open(s.path(databaseDir), options)
	if err != nil {
		return Witness{}, spy.oldest, err
	}
	if w, err = readWitness(db); s.Suspect() {
		err = nil // Repair's business, once the database is open
	}
	return w, spy.oldest, errors.Join(err, db.Close())
}

// repairLogs rewrites the logs with their whole records, if a commit is lost.
func (s *Store) repairLogs(seen Witness) error {
	// Pebble writes these anew at each start, but refuses a damaged one.
	stale, err := s.find(s.path(databaseDir), "OPTIONS-")
	for _, path := range stale {
		err = errors.Join(err, s.Remove(path))
	}
	logs, findErr := s.find(s.path(databaseDir), logSuffix)
	if err := errors.Join(err, findErr); err != nil {
		return err
	}
	found, oldest, trialErr := s.trial()
	for len(logs) > 0 && logs[0] != oldest {
		logs = logs[1:]
	}
	unbroken, err := s.unbroken(logs)
	if err != nil {
		return err
	}
	if unbroken && !pebble.IsCorruptionError(trialErr) && (trialErr != nil || found.commit >= seen.commit) {
		return trialErr
	}
	if err := s.touch(pendingName); err != nil {
		return err
	}
	for _, path := range logs { // all of them: a lost end doesn't show
		if err := s.repairLog(path); err != nil {
			return err
		}
	}
	_, _, err = s.trial()
	return err
}

// unbroken says whether the logs hold a run of commits without a hole.
func (s *Store) unbroken(logs []string) (bool, error) {
	var last uint64
	for _, path := range logs {
		_, file, err := s.readLog(path)
		if err != nil || file.holed {
			return false, err
		}
		for _, r := range file.records {
			commit := commitOf(readBatch(r))
			if last != 0 && commit != last+1 {
				return false, nil
			}
			last = commit
		}
	}
	return true, nil
}

func (s *Store) readLog(path string) ([]byte, recordFile, error) {
	number, err := strconv.ParseUint(strings.TrimSuffix(s.PathBase(path), logSuffix), 10, 64)
	if err != nil {
		return nil, recordFile{}, nil // not Pebble's
	}
	data, err := s.readFile(path)
	return data, readRecords(data, uint32(number)), err
}

func (s *Store) repairLog(path string) error {
	data, file, err := s.readLog(path)
	if err != nil {
		return err
	}
	if err := s.keepAside(path, data); err != nil {
		return err
	}
	return s.replace(path, func(f vfs.File) error {
		w := record.NewWriter(f)
		for _, r := range file.records {
			if _, err := w.WriteRecord(r); err != nil {
				return errors.Join(err, f.Close())
			}
		}
		return errors.Join(w.Close(), f.Sync(), f.Close())
	})
}

// Repair rewrites the tables in which a read failed, with what is readable.
// They keep their names and sequence numbers, so nothing else is affected.
func (s *Store) Repair() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// After the flush, reopening doesn't depend on logs that nobody has checked.
	err := errors.Join(s.db.Flush(), s.db.Close())
	s.db = nil
	if err != nil {
		s.log.Debug().Err(err).Msg("spool: closing to repair")
	}
	for _, path := range s.takeSuspects() {
		if err := s.repairTable(path); err != nil {
			return fmt.Errorf("repair %s: %w", path, err)
		}
	}
	s.db, err = pebble.Open(s.path(databaseDir), s.options())
	return err
}
