package ingest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func TestAServerThatInventsNamesGetsAGapAndItsOldNamesGoOn(t *testing.T) {
	sp, err := spool.Open(spool.Options{Dir: "spool", Disk: spooltest.NewDisk()})
	if err != nil {
		t.Fatal(err)
	}
	defer sp.Close()
	for ms := int64(1000); ms <= 2000; ms += 1000 { // the second source knows only what the spool does
		s := New("line1", sp, Settings{Site: "acme"}, nil, zerolog.Nop())
		s.topicLimit = 10_000
		item := &opcua.Item{Key: "_raw.machine"}
		for n := range 100 {
			value := &opcua.Value{Kind: opcua.Number, JSON: []byte("1"), SourceMS: ms, Field: []string{fmt.Sprint("field", n)}}
			if err := s.Keep(t.Context(), &opcua.Update{Samples: []opcua.Sample{{Item: item, Value: value, PublishMS: ms}}}); err != nil {
				t.Fatal(err)
			}
		}
		stored, announced := sp.Stats().Stored, int64(0)
		for _, gap := range sp.RecentGaps() {
			if announced += gap.Values; gap.Cause != "undecodable" || !slices.Equal(gap.Tags, []string{"machine"}) {
				t.Errorf("gap %+v", gap)
			}
		}
		if stored+announced != ms/10 || announced == 0 || sp.TopicBytes("line1") > 11_000 {
			t.Errorf("of %d values, %d are stored and %d announced; the topics take %d bytes", ms/10, stored, announced, sp.TopicBytes("line1"))
		}
		if latest, _ := sp.Latest("acme.line1", "_raw", "machine.field0"); latest.Time != ms {
			t.Errorf("the first field's latest value is of %d, want %d", latest.Time, ms)
		}
		if leaves := int64(len(s.tags[item.Key].allLeaves())); leaves != stored/(ms/1000) {
			t.Errorf("%d leaves are kept for %d values", leaves, stored)
		}
		var st status.Source
		s.Describe(&st)
		if !slices.Contains(st.TagProblems, problemTopicLimit) {
			t.Error("the status doesn't say so")
		}
	}
}
