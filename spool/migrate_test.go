package spool_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

// testdata/released is what the last program of format 1 left when it was killed, and what it
// exported of that. TestAnUpgradeTakesOverAllThatTheReleasedProgramLeft wrote it.
func releasedDisk(t *testing.T) *spooltest.Disk {
	t.Helper()
	disk, folder := spooltest.NewDisk(), os.DirFS("testdata/released/spool")
	must(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		must(t, err)
		if entry.IsDir() {
			return disk.MkdirAll(path.Join(dir, name), 0o700)
		}
		data, err := fs.ReadFile(folder, name)
		must(t, err)
		f, err := disk.Create(path.Join(dir, name), vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = f.Write(data)
		return errors.Join(err, f.Sync(), f.Close())
	}))
	for _, folder := range []string{"/", "/data", dir, dbDir} {
		f, err := disk.OpenDir(folder)
		must(t, err)
		must(t, errors.Join(f.Sync(), f.Close()))
	}
	return disk
}

// contents lists all that a spool has.
func contents(t *testing.T, s *spool.Spool) string {
	t.Helper()
	var all strings.Builder
	must(t, json.NewEncoder(&all).Encode([]any{export(t, s), s.RecentGaps(), s.Cursor("line1")}))
	s.EachLatest(func(topic spool.Topic, latest spool.Latest) bool {
		latest, _ = s.LatestOf(latest.Topic)
		fmt.Fprintln(&all, topic, latest)
		return true
	})
	must(t, s.EachState("", func(key string, value []byte) error {
		fmt.Fprintf(&all, "%q %q\n", key, value)
		return nil
	}))
	stats := s.Stats()
	fmt.Fprintln(&all, stats.Backlog, stats.UrgentBacklog, stats.Rejected)
	return all.String()
}

func TestAMigratedSpoolHasWhatTheReleasedProgramExported(t *testing.T) {
	text, err := os.ReadFile("testdata/released/export.jsonl")
	must(t, err)
	s := open(t, releasedDisk(t), 0)
	all, lines := export(t, s), strings.Split(strings.TrimSpace(string(text)), "\n")
	equal(t, "lines", len(all), len(lines))
	for i, e := range all {
		var want []string
		switch {
		case e.Value != nil:
			want = []string{
				fmt.Sprintf(`"umh.v1.%s.%s.%s"`, e.Topic.Location, e.Topic.Contract, e.Topic.Name), e.Topic.Node, e.Topic.Type,
				fmt.Sprintf(`{"timestamp_ms":%d,"value":%s}`, e.Value.Time, e.Value.Data), fmt.Sprintf(`"%x:%d"`, e.Value.Epoch, e.Value.Count),
			}
			equal(t, "it is a status", e.Topic.Kind == spool.KindStatus, e.Topic.Contract == "_status")
		case e.Gap != nil:
			want = []string{fmt.Sprintf(`"from_ms":%d,"until_ms":%d,"cause":%q`, e.Gap.From, e.Gap.Until, e.Gap.Cause)}
		default:
			want = []string{e.Message.Topic, string(e.Message.Payload)}
		}
		for _, part := range append(want, e.Reason) {
			if !strings.Contains(lines[i], part) {
				t.Fatalf("%s is not in %s", part, lines[i])
			}
		}
	}
	equal(t, "the keys of calls and the session", strings.Contains(contents(t, s), `"exchange/`) && s.Cursor("line1") != nil, true)
	long, _ := s.Latest("acme.cologne.line1", "_raw", "Text")
	equal(t, "a long latest value that is still in the log", len(long.Data), 8002)
}

func TestANewStatusDoesNotOvertakeThoseOfAMigratedBacklog(t *testing.T) {
	s := open(t, releasedDisk(t), 0)
	latest, _ := s.Latest("acme.cologne.line1", "_status", "connected")
	commit(t, s, one(latest.Topic, latest.Time+1, "newest"))
	var statuses []spool.Stored
	for s.Stats().Backlog > 0 {
		values, count := next(t, s, 1)
		confirm(t, s, count)
		for _, v := range values {
			if v.Topic == latest.Topic {
				statuses = append(statuses, v)
			}
		}
	}
	equal(t, "statuses", texts(statuses), "false true newest")
}

func TestAMigrationSurvivesAPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	var (
		disk = releasedDisk(t)
		mu   sync.Mutex
		cuts []*spooltest.Disk
	)
	disk.SetHook(func(operation, _ string) error {
		if operation != "read" && operation != "open" {
			mu.Lock()
			defer mu.Unlock()
			for _, percent := range []int{0, 50, 100} {
				cuts = append(cuts, disk.TornPowerCut(percent, uint64(len(cuts))))
			}
		}
		return nil
	})
	s := open(t, disk, 0)
	want := contents(t, s)
	must(t, s.Close())
	for _, cut := range cuts {
		s := open(t, cut, 0)
		equal(t, "contents", contents(t, s), want)
		equal(t, "formats", fmt.Sprint(files(cut, dir, "format-")), "["+dir+"/format-2]")
		must(t, s.Close())
	}
	t.Logf("%d power cuts", len(cuts))
}

func TestAMigrationOnANearlyFullDiskWorksOrLosesNothing(t *testing.T) {
	t.Parallel()
	want, opened, refused := contents(t, open(t, releasedDisk(t), 0)), 0, 0
	for left := int64(0); left < 80<<10; left += 2 << 10 {
		disk := releasedDisk(t)
		disk.SetCapacity(1024 * mebibyte)
		disk.Fill(free(t, disk) - left)
		s, err := spool.Open(spool.Options{Dir: dir, Disk: disk})
		if err == nil {
			opened++
			equal(t, "contents", contents(t, s), want)
			_ = s.Close() // which may have no room for the marks
		} else {
			refused++
			equal(t, "the error says what to do", errors.Is(err, syscall.ENOSPC) && strings.Contains(err.Error(), "free some space"), true)
		}
		disk.Fill(0)
		equal(t, "contents, once there is room", contents(t, open(t, disk, 0)), want)
	}
	equal(t, "both happened", opened > 0 && refused > 0, true)

	// The ballast that the released program keeps is room enough.
	disk := releasedDisk(t)
	disk.SetCapacity(1024 * mebibyte)
	ballast, err := disk.Create(dir+"/ballast", vfs.WriteCategoryUnspecified)
	must(t, err)
	must(t, errors.Join(ballast.Preallocate(0, 16*mebibyte), ballast.Close()))
	disk.Fill(free(t, disk))
	equal(t, "contents on a full disk", contents(t, open(t, disk, 0)), want)
}
