package spool_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/uabridge/uabridge/spool"
)

// testdata/format-1 was written on amd64. Every later version, on every
// architecture, must read it so.
func TestASpoolOfFormat1OpensAndDrains(t *testing.T) {
	path := t.TempDir()
	must(t, os.CopyFS(path, os.DirFS("testdata/format-1")))
	s, err := spool.Open(spool.Options{Dir: path})
	must(t, err)
	defer func() { must(t, s.Close()) }()

	state, err := s.State("key")
	must(t, err)
	latest, _ := latestOf(s, 1)
	equal(t, "state", fmt.Sprintf("%s %s %d %s", s.Cursor("line0"), state, latest.Time, latest.Data), "7 value 1700000000000 true")
	retried, err := s.Retry(t.Context())
	must(t, err)
	equal(t, "retried", retried, 1)

	got := ""
	for _, v := range drain(t, s) {
		got += fmt.Sprintf("%s %d %d %d %s\n", s.Topic(v.Topic).Name, v.Count, v.Time-start, v.Original-start, v.Data)
	}
	gaps, messages := drainUrgent(t, s)
	got += fmt.Sprintf("%s %v\n%v\n%s\n", gaps[0].Cause, gaps[0].Tags, messages, export(t, s)[0].Unreadable)
	equal(t, "contents", got, `tag0 2 100 100 21.537465019283746
tag0 3 101 100 -1e-07
tag0 4 200 200 "Wör"
tag0 1 0 0 "refused"
rejected [tag0]
[{plant.line0 plant.line0._record.part [4711] [123 125]  0 0}]
bytes
`)
}
