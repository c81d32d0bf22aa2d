package check

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// bytesPerValue and diskFloor are those of docs/spool.md.
	bytesPerValue = 20
	diskFloor     = 128 << 20
	// What reaches the device, as fitted to docs/performance.md: a block for each sync, a value's
	// bytes several times over, and what the file system's journal takes each second.
	syncBytes, writesPerByte, journalBytes = 4096, 3, 5000
	// slowSync is several times an SD card's.
	slowSync = 100 * time.Millisecond
	// fastestChange is how often a tag with interval 0 is taken to change.
	fastestChange = 10 * time.Millisecond
)

// tryDisk returns the bytes that the spool could fill, or 0.
func tryDisk(p *Part, cfg *config.Config) (room int64) {
	syncTime, free, err := spool.Probe(cfg.SpoolDir())
	if errors.Is(err, fs.ErrPermission) {
		p.add(Problem, "%v. Run this as the service's user, or choose a data_dir that you may write", err)
		return 0
	}
	if err != nil {
		p.add(Problem, "%v. Choose a data_dir on a disk that can be written", err)
		return 0
	}
	p.add(OK, "a sync takes %s, and %s are free", short(syncTime), humanize.IBytes(uint64(free)))
	if syncTime > slowSync {
		p.add(Warning, "each acknowledgement waits for a sync, so servers with short queues may overflow: use a faster disk")
	}
	room = max(free+sizeOf(cfg.SpoolDir())-diskFloor, 0)
	if room < cfg.Spool.MaxSize {
		p.add(Warning, "the disk has room for only %s of spool.max_size, %s: free some space, or choose another data_dir",
			humanize.IBytes(uint64(room)), humanize.IBytes(uint64(cfg.Spool.MaxSize)))
	}
	return min(room, cfg.Spool.MaxSize)
}

// sizeOf passes over what it can't read: a running bridge deletes files all the time.
func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

// load is what arrives in a second.
type load struct {
	values, bytes float64
	syncs         float64
	most          float64 // values, if every tag changed at every sample
}

func measure(items []opcua.Item, watched opcua.Watched) load {
	seconds := watched.Span.Seconds()
	l := load{values: float64(watched.Values) / seconds, bytes: float64(watched.Values*bytesPerValue+watched.TextBytes) / seconds}
	for _, item := range items {
		if _, heard := watched.Status[item.Key]; heard {
			l.most += 1 / max(item.Interval, fastestChange).Seconds()
		}
	}
	return l
}

func (l load) String() string {
	switch {
	case l.values == 0:
		return "no change while they were watched"
	case l.values < 1:
		return "less than a value a second"
	}
	return count(int(math.Round(l.values)), "value") + " a second"
}

// notifications is how many the server sends a second. The trial ran without the source's delay.
func (l load) notifications(granted opcua.Report, cfg config.Source) float64 {
	return min(l.values, 1/max(cmp.Or(granted.Publishing, cfg.Interval), min(cfg.Delay, granted.QueueTime/2), fastestChange).Seconds())
}

// wear estimates what is written to the device.
func (l load) wear() string {
	perDay := (l.syncs*syncBytes + l.bytes*writesPerByte + min(l.syncs, 1)*journalBytes) * (24 * time.Hour).Seconds()
	sentence := fmt.Sprintf("the spool writes about %s a day at this rate", humanize.Bytes(uint64(perDay)))
	if l.syncs*syncBytes > max(l.bytes*writesPerByte, 2*journalBytes) {
		sentence += "; `delay: 1s` on a source saves flash"
	}
	return sentence
}

// retention says how long room lasts with no broker, or returns "" if that is unknown.
func (l load) retention(room int64) string {
	switch {
	case room > 0 && l.bytes > 0:
		return fmt.Sprintf("the spool holds about %s at this rate (%s)", roughly(float64(room)/l.bytes), l)
	case room > 0 && l.most > 0:
		return fmt.Sprintf("no value changed; the spool holds about %s if every tag changes at every sample",
			roughly(float64(room)/(l.most*bytesPerValue)))
	}
	return ""
}
