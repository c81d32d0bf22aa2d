package ingest

import (
	"slices"
	"testing"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

func TestAGapWithAStepHasBothSpansThoughNoLagWasNotedYet(t *testing.T) {
	const hour = 3_600_000
	gap := opcua.Gap{FromMS: 1000, UntilMS: hour + 9000, LengthMS: 8000}
	got := new(Ingest).ownSpans(gap, []*tag{{changed: 1}})
	if want := []spool.Span{{From: 1000, Until: 9000}, {From: hour + 1000, Until: hour + 9000}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
