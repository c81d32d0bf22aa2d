package subscription

import (
	"cmp"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// An item gets firstValueWait for its first value, after a sampling interval of up to longestWait.
const firstValueWait, longestWait = 2 * time.Second, 5 * time.Second

// gatherFor is longer than a timestamp in whole seconds stands. Where first values share a stale one,
// the first change gets up to gatherLongest.
const gatherFor, gatherLongest = 1300 * time.Millisecond, 5 * time.Second

// awaited is a new item whose first value is due.
type awaited struct {
	*row
	dueMS int64 // by the steady clock
}

func (s *Stream) awaitFirstValue(r *row) {
	r.unheard = true
	s.awaited = append(s.awaited, awaited{r, steadyMS() + (firstValueWait + min(r.Sampling, longestWait)).Milliseconds()})
}

// checkFirstValues marks the items that the server accepted and then kept silent about. Once the plan
// has made its requests and none is awaited, it tells the ledger what is watched. The first values thus come no
// later than the gap that they end, and show in which time it lies.
func (s *Stream) checkFirstValues() {
	s.awaited = slices.DeleteFunc(s.awaited, func(a awaited) bool {
		silent := a.unheard && a.sub.ledger.Mark().Drained.Ours > a.dueMS
		if silent {
			s.addStatus(&a.Item, reader.Status(ua.StatusBadWaitingForInitialData))
		}
		return silent || !a.unheard
	})
	if s.plan.stage == planRemoving && len(s.leaving) == 0 {
		s.update.Wants, s.plan.stage = s.wants(), planDone
	}
	if len(s.awaited) > 0 || s.plan.stage != planAwaiting || s.polls.awaitsRead() {
		return
	}
	var missing []string
	for key, r := range s.current {
		if !r.Signal && (!r.live() || r.NodeGone) {
			missing = append(missing, key)
		}
	}
	for key, p := range s.polls.items {
		if !p.Signal && (p.Absent || p.nodeGone) {
			missing = append(missing, key)
		}
	}
	s.ledger.Watching(steadyMS(), missing)
	s.awaited, s.plan.stage = nil, planRemoving
	if s.state.Unheard != 0 {
		s.state.Unheard = 0
		s.saveState()
	}
}

func (s *Stream) wants() func(key string) bool {
	refused := make(map[string]bool, len(s.plan.refused))
	for _, refusal := range s.plan.refused {
		refused[refusal.Key] = true
	}
	return func(key string) bool { return s.current[key] != nil || s.polls.items[key] != nil || refused[key] }
}

// gathering reports whether the update should wait for further notifications. A new data folder's
// stale first values do, so that the Store can see which timestamps have frozen before it uses them.
// Servers keep twice the window of unacknowledged notifications.
func (s *Stream) gathering() bool {
	newFolder := s.state.Serial == 1 && s.decoded > 0 || s.state.Serial <= 1 && s.polls.changed && !s.polls.resumed
	if s.gatherFrom.IsZero() && newFolder && slices.ContainsFunc(s.update.Samples, func(v Sample) bool { return v.Stale() }) {
		s.gatherFrom = time.Now()
	}
	waited := time.Since(s.gatherFrom)
	return (s.decoded > 0 || s.polls.changed) && s.decoded < 2*window &&
		(waited < gatherFor || waited < gatherLongest && mayBeFrozen(s.update.Samples))
}

// mayBeFrozen reports whether the samples are all first values, of which two items' share a stale timestamp.
func mayBeFrozen(samples []Sample) bool {
	first, shared := map[int64]*Item{}, false
	for _, v := range samples {
		if v.EarliestMS != 0 {
			return false
		}
		if v.Stale() {
			first[v.Value.SourceMS] = cmp.Or(first[v.Value.SourceMS], v.Item)
			shared = shared || first[v.Value.SourceMS] != v.Item
		}
	}
	return shared
}

// addStatus gives a tag a status that the server didn't send as a value.
func (s *Stream) addStatus(item *Item, status reader.Status) {
	now := s.nowMS()
	s.update.Samples = append(s.update.Samples, Sample{Item: item, Value: &reader.Value{Status: status, Kind: reader.Null, ServerMS: now}, PublishMS: now})
}
