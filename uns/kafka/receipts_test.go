package kafka

import (
	"reflect"
	"slices"
	"testing"
)

func TestAFewReceiptsLocateAnyRecentLoss(t *testing.T) {
	t.Parallel()
	var r receipts
	r.load(ledger{}.encode())
	const began, step = int64(1798216800000), 700
	for n := range int64(3 * 24 * 3600 * 1000 / step) {
		ms := began + n*step
		if err := r.add(0, receipt{offset: n * 1000, stamp: ms - 3, checksum: uint32(n)}, ms); err != nil {
			t.Fatal(err)
		}
		if n%997 != 996 {
			continue
		}
		state, list := r.state(), r.ledger.partitions[0]
		if len(state) > 170 || !reflect.DeepEqual(decodeLedger(state), r.ledger) || decodeLedger(state[:len(state)-1]).partitions != nil {
			t.Fatalf("%v is stored as these %d bytes: %x", list, len(state), state)
		}
		// The spool keeps five minutes.
		if !slices.ContainsFunc(list, func(r receipt) bool { return ms-r.stamp > 119_000 && ms-r.nextMS < 245_000 }) {
			t.Fatalf("at %d, none of %v would bound a loss of two minutes", ms, list)
		}
	}
}

func TestAClockThatIsSetBackHidesNoConfirmation(t *testing.T) {
	t.Parallel()
	var r receipts
	r.load(ledger{}.encode())
	for offset, ms := range []int64{9_000_000, 9_500_000, 1000} {
		_ = r.add(0, receipt{offset: int64(offset)}, ms)
	}
	if first := r.ledger.partitions[0][0]; first.offset != 0 || first.nextMS > 1000 {
		t.Errorf("a loss after %+v would leave out what was confirmed at 1000", first)
	}
}
