package ingest

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func TestTheClockOfATagThatRarelyChangesIsKnownAfterARestart(t *testing.T) {
	const lag, start = 30_000, 1_800_000_000_123
	sp, err := spool.Open(spool.Options{Dir: "spool", Disk: spooltest.NewDisk()})
	if err != nil {
		t.Fatal(err)
	}
	defer sp.Close()
	var in *Ingest
	keep := func(key string, ms, earliestMS, nowMS int64, gaps ...opcua.Gap) {
		value := &opcua.Value{Kind: opcua.Number, JSON: strconv.AppendInt(nil, ms, 10), SourceMS: ms}
		if err := in.Keep(t.Context(), &opcua.Update{
			Samples: []opcua.Sample{{Item: &opcua.Item{Key: key}, Value: value, EarliestMS: earliestMS, PublishMS: nowMS}},
			Verdict: opcua.Verdict{Gaps: gaps, CompleteMS: nowMS - 100, NowMS: nowMS},
		}); err != nil {
			t.Fatal(err)
		}
	}
	in = New("line1", sp, Settings{Site: "acme"}, nil, zerolog.Nop())
	keep("_raw.rare", start-lag, start-100, start)
	in.started = in.started.Add(-time.Hour)
	const stop = start + 3_600_000
	keep("_raw.busy", stop, stop-100, stop)

	in = New("line1", sp, Settings{Site: "acme"}, nil, zerolog.Nop())
	const back = stop + 180_000
	keep("_raw.rare", back-lag-5000, 0, back, opcua.Gap{Cause: opcua.SubscriptionLost, FromMS: stop, UntilMS: back, LengthMS: back - stop, Keys: []string{"_raw.rare"}})
	const lost = stop + 1000 - lag
	if gaps := sp.RecentGaps(); !slices.ContainsFunc(gaps, func(g spool.Gap) bool { return g.From <= lost && lost <= g.Until }) {
		t.Errorf("%d is in none of %+v", int64(lost), gaps)
	}
}
