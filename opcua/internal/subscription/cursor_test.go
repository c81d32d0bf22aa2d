package subscription

import (
	"testing"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
)

func TestOnlyAMomentFromThisBootCountsAsThisRuns(t *testing.T) {
	defer func(was boot) { thisBoot = was }(thisBoot)
	const earlierRun = 2 // processRun is odd
	for name, test := range map[string]struct {
		then, now boot
		exact     bool
	}{
		"the same boot":             {boot{7, 1000}, boot{7, 1500}, true},
		"another boot":              {boot{8, 1000}, boot{7, 1500}, false},
		"a system that doesn't say": {},
	} {
		thisBoot = test.now
		moment := ledger.Moment{Server: 5, Ours: 4000, Run: earlierRun}
		writer{Run: earlierRun, Boot: test.then}.carryOver(&moment)
		if exact := moment == (ledger.Moment{Server: 5, Ours: 4500, Run: processRun}); exact != test.exact || !exact && moment.Run != earlierRun {
			t.Errorf("%s: got %+v", name, moment)
		}
	}
}
