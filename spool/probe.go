package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Probe measures the time of a sync and the free space where a spool in dir
// would be. The folder need not exist. It leaves nothing behind.
func Probe(dir string) (syncTime time.Duration, free int64, err error) {
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	f, err := os.CreateTemp(dir, ".uabridge-probe-")
	if err != nil {
		return 0, 0, fmt.Errorf("write in %s: %w", dir, err)
	}
	defer func() { err = errors.Join(err, f.Close(), os.Remove(f.Name())) }()
	times := make([]time.Duration, 7)
	for i := range times {
		start := time.Now()
		_, err := f.WriteAt(make([]byte, 4096), 0)
		if err := errors.Join(err, f.Sync()); err != nil {
			return 0, 0, fmt.Errorf("write in %s: %w", dir, err)
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	usage, err := vfs.Default.GetDiskUsage(dir)
	return times[len(times)/2], int64(usage.AvailBytes), err
}
