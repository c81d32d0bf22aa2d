package call

import (
	"fmt"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func TestAKeyGoesOnlyWhenTheLogHasPassedItAndAWeekIsOver(t *testing.T) {
	sp, err := spool.Open(spool.Options{Dir: "spool", Disk: spooltest.NewDisk()})
	if err != nil {
		t.Fatal(err)
	}
	defer sp.Close()
	now := time.Now()
	old, young := now.Add(-keyLifetime-time.Minute).UnixMilli(), now.Add(-keyLifetime+time.Minute).UnixMilli()
	kept := map[string]keyState{
		"young":                {Offset: 1, MS: young},
		"still in the log":     {Offset: 10, MS: old},
		"of another partition": {Partition: 1, Offset: 1, MS: old},
	}
	state := map[string][]byte{}
	for name, m := range kept {
		state[keyPrefix+name] = journal.Encode(m)
	}
	for i := range 2*pruneBatch + 1 {
		state[fmt.Sprint(keyPrefix, i)] = journal.Encode(keyState{Offset: 9, MS: old})
	}
	if _, err := sp.Append(t.Context(), spool.Commit{State: state}); err != nil {
		t.Fatal(err)
	}
	keys := NewKeys(sp)
	if err := keys.recount(t.Context()); err != nil || keys.Len() != len(state) {
		t.Fatalf("it counts %d keys, %v", keys.Len(), err)
	}
	if err := keys.prune(t.Context(), now, map[int32]int64{0: 10}); err != nil || keys.Len() != len(kept) {
		t.Fatalf("%d keys are left, %v", keys.Len(), err)
	}
	for key := range state {
		_, want := kept[key[len(keyPrefix):]]
		if value, err := sp.State(key); err != nil || (value != nil) != want {
			t.Errorf("%s is %s, %v", key, value, err)
		}
	}
}
