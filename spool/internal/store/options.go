package store

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// Version is that of the spool's format: its files, keys and values.
	Version = 2
	// pebbleFormat is pinned, so that a newer Pebble leaves the files readable
	// for an older bridge, and because readRecords knows its logs. It is the
	// first whose tables have a checksum on their footer.
	pebbleFormat = pebble.FormatValueSeparation

	// LogPrefix starts the keys of the append-only log, which sort last.
	LogPrefix = 'v'
	// bulkPrefix is the first of the key prefixes that can hold much. Each
	// gets tables of its own, so that the small keys before it, which change
	// with every commit, don't drag it into their compactions.
	bulkPrefix = 'l'

	// MemTableSize bounds what is not yet in a table.
	MemTableSize = 2 << 20

	maxFloor   = 128 << 20
	maxBallast = 16 << 20
)

// What the folder holds.
const (
	formatPrefix = "format-"
	lockName     = "lock"
	witnessName  = "witness"
	ballastName  = "ballast"
	pendingName  = "damage-unannounced"
	databaseDir  = "db"
	rebuildDir   = "rebuilding"
	damagedDir   = "damaged"
)

// checkFormat refuses a newer format. The version is a file's name, where a
// flipped bit in the contents can't change it.
func (s *Store) checkFormat() error {
	names, err := s.List(s.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		digits, ok := strings.CutPrefix(name, formatPrefix)
		if version, err := strconv.Atoi(digits); ok && err == nil && version > Version {
			return fmt.Errorf("it has format %d, and this uabridge reads only up to %d: "+
				"run the newer uabridge that wrote it, or move the folder away to start empty", version, Version)
		}
	}
	return nil
}

// markFormat keeps older programs away, and must come before the first commit.
func (s *Store) markFormat() error {
	if err := s.touch(formatPrefix + strconv.Itoa(Version)); err != nil {
		return err
	}
	if older := s.path(formatPrefix + strconv.Itoa(Version-1)); s.exists(older) {
		return s.Remove(older)
	}
	return nil
}

// openDatabase gives a new database Pebble's marker of its format. Pebble would start it at the oldest,
// and sync the folder for each of a dozen upgrades.
func (s *Store) openDatabase() (*pebble.DB, error) {
	dir := s.path(databaseDir)
	if !s.exists(dir) {
		if err := s.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		marker, err := s.Create(s.PathJoin(dir, "marker.format-version.000001."+pebbleFormat.String()), vfs.WriteCategoryUnspecified)
		if err != nil {
			return nil, err
		}
		if err := marker.Close(); err != nil {
			return nil, err
		}
	}
	return pebble.Open(dir, s.options())
}

func (s *Store) options() *pebble.Options {
	o := &pebble.Options{
		FS:                          s.guard,
		Logger:                      logger{s.guard},
		FormatMajorVersion:          pebbleFormat,
		MemTableSize:                MemTableSize,
		MemTableStopWritesThreshold: 2,
		CacheSize:                   2*MemTableSize + 1<<20, // memtables are charged to it
		MaxOpenFiles:                64,
		MaxManifestFileSize:         1 << 20,
		L0CompactionThreshold:       16,
		L0CompactionFileThreshold:   256, // what is kept for going back is mostly dropped before it is rewritten
		L0StopWritesThreshold:       64,
		DisableTableStats:           true, // would read every table at each start; Drop does its job
		DisableConsistencyCheck:     true, // a repaired table has another size
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.suspect(info.Path) },
			BackgroundError: func(err error) { s.log.Debug().Err(err).Msg("spool: background work failed") },
		},
	}
	o.Levels[0].BlockSize = 16 << 10
	o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	o.Experimental.FileCacheShards = 1
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.MultiLevelCompactionHeuristic = pebble.NoMultiLevel{}
	o.Experimental.DisableIngestAsFlushable = func() bool { return true } // logs hold only our commits
	o.Experimental.SpanPolicyFunc = splitTables
	o.EnsureDefaults()
	return o
}

// splitTables ends a table where a bulk prefix starts. The log's tables then
// overlap nothing. They are rewritten once, on leaving level 0, which makes
// them a fifth smaller, and only move from there on.
func splitTables(start []byte) (pebble.SpanPolicy, []byte, error) {
	switch {
	case len(start) == 0 || start[0] < bulkPrefix:
		return pebble.SpanPolicy{}, []byte{bulkPrefix}, nil
	case start[0] < LogPrefix:
		return pebble.SpanPolicy{}, []byte{start[0] + 1}, nil
	}
	return pebble.SpanPolicy{}, nil, nil
}

type logger struct{ *guard }

func (l logger) Infof(format string, args ...any)  { l.log.Trace().Msgf(format, args...) }
func (l logger) Errorf(format string, args ...any) { l.log.Debug().Msgf(format, args...) }
func (l logger) Fatalf(format string, args ...any) { l.halt(fmt.Errorf(format, args...)) }
