package audit

import (
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns"
)

func TestCurrentValueIsTheLastThatIsNeitherLateNorRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		log  log
		want int64
	}{
		"in order":               {log{}.values(1, 1, 2, 3), 30},
		"half a replay":          {log{}.values(1, 1, 2, 3, 1, 2), 30},
		"a clock that went back": {log{}.values(1, 1, 2, 3).saying(5, "3"), 5},
		"late ones":              {log{}.values(1, 1, 4, 2, 3).with(2, uns.HeaderLate), 40},
		"only a late one":        {log{}.values(1, 1).with(1, uns.HeaderLate), 10},
		"a copy after late ones": {log{}.values(1, 1, 9).with(1, uns.HeaderLate).values(1, 1).with(1, uns.HeaderCopy), 10},
	} {
		var current Current
		for _, m := range c.log {
			if err := current.Add(m); err != nil {
				t.Fatal(err)
			}
		}
		if got := current.Messages(); len(got) != 1 || Timestamp(got[0].Payload) != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCurrentValuesTakeMemoryByTopicUpToALimit(t *testing.T) {
	var current Current
	for count := 1; count < 1000; count++ {
		if err := current.Add(nth("a", 1, count)); err != nil || current.bytes > 2*topicOverhead {
			t.Fatal(count, current.bytes, err)
		}
	}
	current.bytes = maxCurrentBytes
	if err := current.Add(nth("b", 1, 1)); err == nil || !strings.Contains(err.Error(), "pattern") {
		t.Error(err)
	}
}
