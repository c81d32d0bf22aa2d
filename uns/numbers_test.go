package uns

import (
	"encoding/json"
	"testing"
)

func TestNumbersTellWhatIsMissing(t *testing.T) {
	t.Parallel()
	var known numbers
	for i, step := range []struct {
		epoch     uint32
		count     uint64
		afterHole bool
		missing   int64
	}{
		{7, 40, false, 0}, // the consumer began here
		{7, 41, false, 0},
		{7, 39, true, 0}, // a repeat
		{7, 45, false, 3},
		{9, 900, false, 0}, // another bridge on the same topic
		{7, 46, false, 0},
		{8, 47, true, 0}, // a restart
		{5, 50, true, 2},
		{4, 1, true, 0}, // a new data folder
		{3, 1, false, 0},
		{8, 48, false, 0},
		{2, 6, true, -1},
	} {
		next := number{topic: 1, epoch: step.epoch, count: step.count}
		if got, _ := known.missing(next, step.afterHole); got != step.missing {
			t.Errorf("step %d: %d are missing, want %d", i, got, step.missing)
		}
		known = decodeNumbers(known.with(next).encode())
	}
	for topic := range uint32(1000) {
		known = known.with(number{topic: topic, count: 1})
	}
	const huge = 1 << 62
	full := place{MS: huge, TopicID: make([]byte, 16), BeforeMS: huge, BeganMS: huge, HoleUntil: huge, Numbers: known.encode()}
	if metadata, _ := json.Marshal(full); len(metadata) > 4096 || known[len(known)-1].topic != 999 {
		t.Errorf("a commit would carry %d bytes", len(metadata))
	}
}
